//! From files to examples: readers, splits, labels, the audit and knowledge graphs.
//!
//! A [`Source`] reads the fields that an [`ExampleSchema`] names, a [`Splitter`] divides the examples, and [`Dataset`]
//! chooses their labels and audits them. No error or report from this crate quotes a cell, since any cell may hold a note.

mod annotated;
mod attributes;
mod audit;
mod card;
mod characteristics;
mod clean_examples;
mod cleaning;
mod codes;
mod corpus;
mod dataset;
mod example;
mod export;
mod features;
mod fetch;
mod fingerprints;
mod graph_input;
mod graphs;
mod groups;
mod hub;
pub mod ids;
mod label_rules;
mod link;
mod notes;
mod offsets;
mod plain_columns;
mod prepared;
mod pretraining_notes;
mod pretraining_selection;
mod schema;
mod sources;
mod span;
mod spill;
mod split;
mod summary;

pub use annotated::{ConllWriter, Unwritten, is_pubtator, write_brat};
pub use attributes::{attribute_columns, has_column, read_attributes};
pub use audit::Provenance;
pub use card::{AfterDownload, DataCard, DataCounts, Download};
pub use cleaning::{Cleaned, Cleaning};
use clinlab_spec::Catalog;
pub use codes::{
    CodeBook, CodeBooks, CodeSystem, CodeTree, IcdCodeSet, LabelTitles, NamedCode, numeric_code_error,
    version_in,
};
pub use corpus::{Balancing, Corpus};
pub use dataset::{Dataset, EvalSet, check_has_labels};
pub use example::{Example, ExampleDetails, Metadata, SIMULATED, outcome};
pub use export::write_examples;
pub use features::{FeatureColumns, FeatureEncoder};
pub use fingerprints::attach_example_ids;
pub use graph_input::{GraphInput, Triple};
pub use graphs::GraphSummary;
pub use groups::{Group, Grouping};
pub use hub::{fetch_model, pin_model};
use label_rules::LabelNames;
pub use link::{CharacterVectors, FuzzyLink, LinkCounts, Linker, Links};
pub use notes::{
    BlankKeywords, Blanks, CandidateColumns, ColumnChoice, ColumnNames, Columns, Layout, NoteInput,
    RepeatedIds, RepeatedTexts, headings, read_generated, read_number, read_unchecked_spans, split_in_name,
    timeline,
};
pub use offsets::Offsets;
pub use prepared::Prepared;
pub use pretraining_notes::PretrainingNotes;
pub use schema::{ExampleSchema, InputKind, TargetKind};
pub use sources::Source;
pub use span::Span;
pub use spill::SpillingExamples;
pub use split::{Part, SplitAssignment, SplitInput, Splitter, part_named};
pub use summary::{DataSummary, Hierarchy, LabelSummary, Lengths, SetSummary, Spread};

/// Adds the tables that say what the examples are, with their built-in components.
pub fn register(catalog: &mut Catalog) {
    catalog.table::<dyn Source>("Where the examples come from.");
    catalog.table::<dyn Splitter>("How the examples are split, unless the data comes already split.");
    catalog.key::<label_rules::LabelRules>("labels");
    catalog.key::<audit::Audit>("audit");
    catalog.key::<DataCard>("card");
    sources::register(catalog);
    split::register(catalog);
}
