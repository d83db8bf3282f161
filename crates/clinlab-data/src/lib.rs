//! From files to token ids: readers, cohorts, splits, the audit, tokenizers and word vectors.
//!
//! A [`Source`] reads examples, a [`Splitter`] divides them, and [`Dataset`] chooses their labels and audits
//! them. No error or report from this crate quotes a cell, since any cell may hold a note.

mod audit;
mod card;
mod cleaning;
mod codes;
mod cohort;
mod dataset;
mod example;
mod export;
mod fetch;
mod fingerprints;
mod graphs;
mod hub;
mod ids;
mod label_rules;
mod link;
mod notes;
mod numbers;
mod offsets;
pub mod outline;
mod phrases;
mod pieces;
pub mod segments;
mod sources;
mod spelling;
mod split;
mod summary;
pub mod synth;
pub mod table;
mod tokenizer;
pub mod vectors;
mod words;

pub use audit::Provenance;
pub use card::{Card, Counts, Download, Treatment};
pub use cleaning::{Cleaned, Cleaning};
use clinlab_spec::{Catalog, register};
pub use codes::{CodeBook, CodeBooks, CodeSystem, CodeTree, LabelTitles};
pub use dataset::{Dataset, EvalSet, Prepared, check_has_labels};
pub use example::{Answer, Corpus, Example, Split, outcome};
pub use export::write_examples;
pub use fingerprints::identify;
pub use graphs::{GraphInput, GraphSummary, Triple, read_generated};
pub use hub::{fetch_model, pin_model};
pub use link::{CharacterVectors, FuzzyLink, Linker, Links};
pub use notes::{
    BlankKeywords, Blanks, ColumnChoice, Columns, Layout, RepeatedIds, RepeatedTexts, compare_naturally,
    sort_stays_by_time,
};
pub use numbers::lost_numbers;
pub use offsets::bytes_of;
pub use phrases::{CountedTokenizer, TextSplitter};
pub use sources::Source;
pub use spelling::Spelling;
pub use split::{Part, SplitAssignment, SplitInput, Splitter};
pub use summary::{Hierarchy, LabelSummary, Lengths, SetSummary, Summary};
pub use tokenizer::{PADDING, SpecialTokens, Tokenizer, UNKNOWN, Units, Vocabulary};
pub use words::{plain_words, stored_tokens};

/// Adds the tables that say what the examples are, with their built-in components.
pub fn register(catalog: &mut Catalog) {
    catalog.table::<dyn Source>("Where the examples come from.");
    catalog.table::<dyn Splitter>("How the examples are divided, unless they come divided.");
    catalog.key::<label_rules::LabelRules>("labels");
    catalog.key::<audit::Audit>("audit");
    catalog.key::<Card>("card");
    catalog.table::<dyn Tokenizer>("How text becomes tokens.");
    sources::register(catalog);
    split::register(catalog);
    register!(catalog, dyn Tokenizer: words::Words, pieces::Pretrained, pieces::Wordpiece, pieces::Bpe, Spelling);
    register!(catalog, dyn Tokenizer: phrases::Text, phrases::Characters, phrases::Jieba);
}
