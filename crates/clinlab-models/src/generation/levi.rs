//! MedWriter's graph encoder.

use std::collections::HashMap;

use burn::tensor::activation::relu;
use clinlab_kernels::{AttentionPattern, Matrix, RowMap, SelfAttention, Spans, gather};
use clinlab_nn::{Builder, Dense, Init, Parameter, Pass, layers::LayerNorm};
use clinlab_spec::{Component, Problem};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use smart_default::SmartDefault;

use super::{GraphEncoder, GraphLayer, Memory, Name, Prompt, Slot, TokenVectors};
use crate::{EncoderLayer, States, encoders::BiGruConfig};

#[derive(Clone, Copy, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
enum Edges {
    /// Attention follows a cycle: a subject attends to its relation, the relation to the object, the object to the
    /// reverse relation, and the reverse relation to the subject.
    #[default]
    Directed,
    /// Every edge goes both ways, as in MedWriter's paper. "A causes B" then has the same graph as "B causes A".
    Symmetric,
}

/// A transformer over the Levi graph of the triples. Entities and relations are both vertices of this graph, and each
/// vertex attends only to its neighbours.
#[derive(SmartDefault, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct GraphTransformerConfig {
    /// The number of layers.
    #[default(6)]
    #[schemars(range(min = 1, max = 64))]
    layers: usize,
    /// The number of attention heads.
    #[default(4)]
    #[schemars(range(min = 1, max = 256))]
    heads: usize,
    /// The inner size of each feed-forward network.
    #[default(2048)]
    #[schemars(range(min = 1, max = 65_536))]
    feed_forward: usize,
    /// The dropout probability for each sub-layer's output.
    #[default(0.1)]
    #[schemars(range(min = 0), extend("exclusiveMaximum" = 1))]
    dropout: f64,
    /// The direction of the edges between a triple's vertices.
    edges: Edges,
}

impl Component for GraphTransformerConfig {
    const NAME: &'static str = "graph-transformer";
    const SOURCE: &'static str = "Pan et al. 2020, MedWriter, COLING";
}

#[derive(Clone, Copy)]
enum VertexKind {
    Entity,
    Global,
    Relation,
    Reverse,
}

const KINDS: usize = VertexKind::Reverse as usize + 1;

struct Vertex<'a> {
    kind: VertexKind,
    name: Option<&'a Name>,
    /// The vertices that the vertex attends to, itself among them.
    neighbours: Vec<usize>,
}

/// The entities, the global vertex, and two vertices for each triple. Both lists are sorted first, so that their
/// order does not even change the rounding.
fn levi_graph(prompt: &Prompt, edges: Edges) -> Vec<Vertex<'_>> {
    let (mut entities, mut triples) = (prompt.entities.clone(), prompt.triples.clone());
    entities.sort_unstable();
    triples.sort_unstable();
    let relations = triples
        .iter()
        .flat_map(|triple| [VertexKind::Relation, VertexKind::Reverse].map(|kind| (kind, Some(triple[1]))));
    let all = entities
        .iter()
        .map(|&name| (VertexKind::Entity, Some(name)))
        .chain([(VertexKind::Global, None)])
        .chain(relations);
    let vertex = |(own, (kind, name)): (usize, (VertexKind, Option<usize>))| Vertex {
        kind,
        name: name.map(|name| &prompt.names[name]),
        neighbours: vec![own],
    };
    let (mut vertices, global) = (all.enumerate().map(vertex).collect::<Vec<_>>(), entities.len());
    let mut join = |from: usize, to: usize, both_ways: bool| {
        vertices[from].neighbours.push(to);
        vertices[to].neighbours.extend(both_ways.then_some(from));
    };
    for entity in 0..global {
        join(entity, global, true);
    }
    for (index, triple) in triples.iter().enumerate() {
        let [subject, object] =
            [triple[0], triple[2]].map(|name| entities.partition_point(|&other| other < name));
        let relation = global + 1 + 2 * index;
        for pair in [subject, relation, object, relation + 1, subject].windows(2) {
            join(pair[0], pair[1], edges == Edges::Symmetric);
        }
    }
    vertices
}

impl GraphEncoder for GraphTransformerConfig {
    fn build(&self, input: usize, width: usize, builder: &mut Builder) -> Box<dyn GraphLayer> {
        let block = |builder: &mut Builder| {
            let mut dense = |name, inputs, outputs| {
                Dense::new(builder, name, inputs, outputs, Init::xavier(inputs, outputs))
            };
            GraphAttentionBlock {
                qkv: dense("attention", width, 3 * width),
                fc1: dense("widening", width, self.feed_forward),
                fc2: dense("narrowing", self.feed_forward, width),
                norms: ["attention.layer_norm", "layer_norm"]
                    .map(|name| LayerNorm::new(builder, name, width, 1e-5)),
            }
        };
        Box::new(GraphTransformer {
            names: builder.within("names", |builder| BiGruConfig::plain(input, width / 2, builder)),
            kinds: builder.weight("kinds", [KINDS, width], Init::Normal(0.1)),
            blocks: (0..self.layers).map(|index| builder.within(&index.to_string(), block)).collect(),
            heads: self.heads,
            dropout: self.dropout,
            edges: self.edges,
        })
    }

    fn validate(&self, width: usize) -> Option<Problem> {
        let message = format!(
            "{} attention heads do not divide the topic encoder's output size of {width}",
            self.heads
        );
        (!width.is_multiple_of(self.heads)).then(|| Problem::new("heads", message, "change one of the two"))
    }
}

struct GraphAttentionBlock {
    qkv: Dense,
    fc1: Dense,
    fc2: Dense,
    norms: [LayerNorm; 2],
}

struct GraphTransformer {
    names: Box<dyn EncoderLayer>,
    kinds: Parameter,
    blocks: Vec<GraphAttentionBlock>,
    heads: usize,
    dropout: f64,
    edges: Edges,
}

impl GraphTransformer {
    /// The vector of each vertex's kind, plus the encoding of its name. Each distinct name is encoded once.
    fn embed(&self, pass: &Pass, vectors: TokenVectors, vertices: &[&Vertex]) -> Matrix {
        let kinds = gather(
            pass.weight(self.kinds),
            RowMap::picking(KINDS, vertices.iter().map(|it| it.kind as usize)),
        );
        let (mut numbers, mut distinct) = (HashMap::new(), Vec::new());
        let rows: Vec<_> = vertices
            .iter()
            .map(|vertex| {
                let tokens = &vertex.name?.tokens;
                Some(*numbers.entry(tokens).or_insert_with(|| {
                    distinct.push(tokens);
                    distinct.len() - 1
                }))
            })
            .collect();
        if distinct.is_empty() {
            return kinds;
        }
        let names = self.names.forward(pass, vectors.of(pass, &distinct)).finals();
        kinds + gather(names, RowMap::picking(distinct.len(), rows))
    }
}

impl GraphLayer for GraphTransformer {
    fn forward(&self, pass: &Pass, vectors: TokenVectors, prompts: &[&Prompt]) -> Memory {
        let graphs: Vec<_> = prompts.iter().map(|prompt| levi_graph(prompt, self.edges)).collect();
        let (spans, vertices) =
            (Spans::new(graphs.iter().map(Vec::len)), graphs.iter().flatten().collect::<Vec<_>>());
        let neighbours =
            RowMap::summing(spans.longest(), vertices.iter().map(|it| it.neighbours.iter().copied()));
        let attention = SelfAttention {
            heads: self.heads,
            spans: spans.clone(),
            dropout: (0.0, 0),
            pattern: AttentionPattern::Neighbours(neighbours),
            precision: pass.precision(),
        };
        let values = self.blocks.iter().fold(self.embed(pass, vectors, &vertices), |input, block| {
            let attended = attention.apply(block.qkv.forward(pass, input.clone()));
            let attention_output = block.norms[0].forward(pass, pass.dropout(attended, self.dropout) + input);
            let feed_forward =
                block.fc2.forward(pass, relu(block.fc1.forward(pass, attention_output.clone())));
            block.norms[1].forward(pass, pass.dropout(feed_forward, self.dropout) + attention_output)
        });

        let globals = spans.iter().zip(prompts).map(|(span, prompt)| span.start + prompt.entities.len());
        let summary = gather(values.clone(), RowMap::picking(spans.rows(), globals));
        let slot = |row: usize| match vertices[row].kind {
            VertexKind::Entity | VertexKind::Relation => {
                vertices[row].name.map(|it| Slot { symbol: it.whole, name: it.whole, rows: row..row + 1 })
            }
            VertexKind::Global | VertexKind::Reverse => None,
        };
        let slots = spans.iter().map(|span| span.filter_map(slot).collect()).collect();
        Memory::new(States::new(values, spans), summary, slots)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_graph_has_the_vertices_and_edges_of_its_definition() {
        let size = |triples, edges| {
            let prompt = Prompt::invented(1, triples, 9, &mut clinlab_runs::random(0, "prompt", 0));
            let graph = levi_graph(&prompt, edges);
            (graph.len(), graph.iter().map(|vertex| vertex.neighbours.len()).sum::<usize>())
        };
        assert_eq!(
            [size(1, Edges::Directed), size(1, Edges::Symmetric), size(0, Edges::Directed)],
            [(5, 13), (5, 17), (1, 1)]
        );
    }
}
