//! A word's vector from its spelling: convolutions, highway layers and a projection.

use std::collections::HashMap;

use burn::tensor::activation::{relu, sigmoid};
use clinlab_kernels::{Matrix, RowMap, Spans, gather};
use clinlab_nn::{Builder, Dense, Init, Parameter, Pass};
use clinlab_text::Spelling;

use super::ElmoShape;
use crate::{EncoderLayer, States, VectorEncoder, encoders::CnnConfig};

const LETTER_WIDTH: usize = 16;

pub struct Letters {
    table: Parameter,
    convolutions: Vec<Box<dyn EncoderLayer>>,
    /// Each a gate and a transform.
    highways: Vec<[Dense; 2]>,
    projection: Dense,
}

impl Letters {
    pub(super) fn new(shape: &ElmoShape, builder: &mut Builder) -> Self {
        let width: usize = shape.filters.iter().sum();
        let dense = |builder: &mut Builder, name: &str, outputs| {
            Dense::new(builder, name, width, outputs, Init::xavier(width, outputs))
        };
        Self {
            table: builder.weight("table", [Spelling::TOKENS, LETTER_WIDTH], Init::Uniform(1.0)),
            convolutions: (1..)
                .zip(&shape.filters)
                .map(|(window, &filters)| {
                    builder.within(&format!("window.{window}"), |it| {
                        CnnConfig::unpadded(filters, window).build(LETTER_WIDTH, it)
                    })
                })
                .collect::<Vec<_>>(),
            highways: (0..shape.highways)
                .map(|index| {
                    ["gate", "transform"]
                        .map(|part| dense(builder, &format!("highway.{index}.{part}"), width))
                })
                .collect::<Vec<_>>(),
            projection: dense(builder, "projection", shape.projection),
        }
    }

    /// A row for each word, with a start and an end around each document. Each distinct word is computed once.
    pub fn forward(&self, pass: &Pass, documents: &[&[u32]]) -> States {
        let (mut numbers, mut distinct, mut rows, mut lengths) =
            (HashMap::new(), Vec::new(), Vec::new(), Vec::new());
        for document in documents {
            let words = Spelling::words_in(document)
                .map(|word| word.strip_suffix(&[Spelling::WORD_END]).unwrap_or(word));
            let before = rows.len();
            for word in
                [&[Spelling::TEXT_START][..]].into_iter().chain(words).chain([&[Spelling::TEXT_END][..]])
            {
                rows.push(*numbers.entry(word).or_insert_with(|| {
                    distinct.push([&[Spelling::WORD_END], word, &[Spelling::WORD_END]].concat());
                    distinct.len() - 1
                }));
            }
            lengths.push(rows.len() - before);
        }
        States::new(
            gather(self.vectors(pass, &distinct), RowMap::picking(distinct.len(), rows)),
            Spans::new(lengths),
        )
    }

    fn vectors(&self, pass: &Pass, words: &[Vec<u32>]) -> Matrix {
        let letters =
            RowMap::picking(Spelling::TOKENS, words.iter().flatten().map(|&letter| letter as usize));
        let letters =
            States::new(gather(pass.weight(self.table), letters), Spans::new(words.iter().map(Vec::len)));
        let features =
            self.convolutions.iter().map(|filters| filters.forward(pass, letters.clone()).maxima(pass));
        let features =
            self.highways.iter().fold(Matrix::cat(features.collect(), 1), |input, [gate, transform]| {
                let change = relu(transform.forward(pass, input.clone())) - input.clone();
                sigmoid(gate.forward(pass, input.clone())) * change + input
            });
        self.projection.forward(pass, features)
    }
}
