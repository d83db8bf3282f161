//! Notes with spans, in brat's, CoNLL's or PubTator's format.

use clinlab_runs::Observer;
use clinlab_spec::{Component, Problem, Result};
use clinlab_table::TableOptions;
use schemars::JsonSchema;
use serde::Deserialize;

use super::{Paths, graphs::as_published};
use crate::{
    Corpus, ExampleSchema, Layout, Source, TargetKind,
    annotated::{AnnotationFormat, Annotations, SpanLabels},
    graphs::pubtator,
};

/// The options that the three formats share.
#[derive(Deserialize, JsonSchema)]
struct AnnotatedFiles {
    #[serde(flatten)]
    paths: Paths,
    /// The text encoding, such as "windows-1252", of files that are not UTF-8 and have no byte-order mark.
    encoding: Option<String>,
}

impl AnnotatedFiles {
    fn layout(&self, format: AnnotationFormat, labels: Option<SpanLabels>) -> Layout {
        Layout {
            table: TableOptions { encoding: self.encoding.clone(), ..TableOptions::default() },
            annotations: Some(Annotations { format, labels }),
            ..Layout::default()
        }
    }

    fn problems(&self, name: &str, layout: &Layout) -> Vec<Problem> {
        [self.paths.problems(name), layout.problems()].concat()
    }

    fn load(&self, layout: &Layout, schema: ExampleSchema, observer: &dyn Observer) -> Result<Corpus> {
        let annotations = layout.annotations.expect("the layout is of annotated files");
        self.paths
            .load(layout, schema, |_, path| annotations.read_path(path, &layout.table, schema, observer))
    }
}

/// Folders in brat's standoff format. Each note is a .txt file, with its spans in an .ann file beside it.
#[derive(Deserialize, JsonSchema)]
pub(crate) struct Brat {
    #[serde(flatten)]
    files: AnnotatedFiles,
    /// What to use as a span's label. Codes come from brat's normalisations, or else from annotators' notes. Defaults
    /// to `codes` in a multilabel task whose spans have codes, and otherwise to `types`.
    span_labels: Option<SpanLabels>,
}

/// Files in CoNLL's format, with one token on each line. The token comes first and its tag last, in IOB1, IOB2, BIOES
/// or BILOU.
#[derive(Deserialize, JsonSchema)]
pub(crate) struct Conll {
    #[serde(flatten)]
    files: AnnotatedFiles,
}

/// Abstracts in PubTator's text format, such as BC5CDR's. Their mentions are read as spans. In a `generation` task, the
/// title is the keyword, and the annotations are the graph.
#[derive(Deserialize, JsonSchema)]
pub(crate) struct Pubtator {
    #[serde(flatten)]
    files: AnnotatedFiles,
    /// What to use as a span's label. Defaults to `codes` (the concepts' ids) in a multilabel task, and otherwise to
    /// `types`.
    span_labels: Option<SpanLabels>,
}

/// Implements [`Component`] for a struct that has `files`.
macro_rules! annotated {
    ($($type:ident = $name:literal),+) => {$(
        impl Component for $type {
            const NAME: &'static str = $name;

            fn problems(&self) -> Vec<Problem> {
                self.files.problems($name, &self.layout())
            }
        }
    )+};
}

annotated!(Brat = "brat", Conll = "conll", Pubtator = "pubtator");

/// Implements [`Source`] for a format that holds nothing but spans.
macro_rules! source_of_spans {
    ($type:ident, |$this:pat_param| $labels:expr) => {
        impl Source for $type {
            fn load(&self, schema: ExampleSchema, observer: &dyn Observer) -> Result<Corpus> {
                self.files.load(&self.layout(), schema, observer)
            }

            fn gives(&self, schema: ExampleSchema) -> bool {
                schema.takes_spans()
            }

            fn default_split(&self) -> Option<&'static str> {
                self.files.paths.default_split("ratio")
            }

            fn layout(&self) -> Layout {
                let $this = self;
                self.files.layout(AnnotationFormat::$type, $labels)
            }
        }
    };
}

source_of_spans!(Brat, |this| this.span_labels);
source_of_spans!(Conll, |_| None);

impl Source for Pubtator {
    fn load(&self, schema: ExampleSchema, observer: &dyn Observer) -> Result<Corpus> {
        if schema.takes_spans() {
            return self.files.load(&self.layout(), schema, observer);
        }
        self.files.paths.load(&as_published(), ExampleSchema::GRAPH_TO_TEXT, |_, path| {
            pubtator::read(path, &self.files.encoding, observer)
        })
    }

    fn gives(&self, schema: ExampleSchema) -> bool {
        schema.takes_spans() || schema.target == TargetKind::Text
    }

    fn default_split(&self) -> Option<&'static str> {
        self.files.paths.default_split("ratio")
    }

    fn layout(&self) -> Layout {
        self.files.layout(AnnotationFormat::Pubtator, self.span_labels)
    }
}
