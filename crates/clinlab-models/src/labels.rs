//! What a head may know of the labels that it scores.

use clinlab_data::{CodeSystem, CodeTree, LabelTitles};
use clinlab_text::{UNKNOWN, Vocabulary, outline::Outline};

/// The labels, with their hierarchy and their titles as tokens.
#[non_exhaustive]
pub struct Labels {
    /// The number of training examples that have each.
    pub counts: Vec<usize>,
    /// The hierarchy, whose first nodes are the labels.
    #[doc(hidden)]
    pub tree: CodeTree,
    /// The category of each label, such as 428 for 428.21.
    #[doc(hidden)]
    pub categories: Vec<String>,
    /// The title of each node of the tree. None is empty.
    #[doc(hidden)]
    pub titles: Vec<Vec<u32>>,
    /// The longer text about each label. None is empty.
    #[doc(hidden)]
    pub texts: Vec<Vec<u32>>,
}

impl Labels {
    /// Reads the labels' titles as the model reads its notes.
    #[doc(hidden)]
    pub fn new(
        names: &[String],
        system: CodeSystem,
        counts: &[usize],
        label_titles: &LabelTitles,
        vocabulary: &dyn Vocabulary,
        outline: Option<Outline>,
    ) -> Self {
        let encode = |text: &str| {
            let mut tokens =
                outline.map_or_else(|| vocabulary.encode(text), |it| it.encode_segment(text, vocabulary));
            tokens.resize(tokens.len().clamp(1, vocabulary.max_tokens()), vocabulary.unknown());
            tokens
        };
        let tree = CodeTree::of(names, system);
        let titles = tree.names.iter().map(|code| encode(label_titles.title(code))).collect();
        Self {
            counts: counts.into(),
            tree,
            categories: names.iter().map(|name| system.category(name)).collect(),
            titles,
            texts: names.iter().map(|code| encode(label_titles.text(code))).collect(),
        }
    }

    /// For tests and benchmarks: each is seen in training, and has a title of three of so many `tokens`.
    #[doc(hidden)]
    pub fn invented(names: &[String], tokens: usize) -> Self {
        let system = CodeSystem::infer(names).unwrap_or(CodeSystem::Dotted);
        let tree = CodeTree::of(names, system);
        let categories = names.iter().map(|name| system.category(name)).collect();
        let title = |node: usize| {
            (0..3).map(|word| (1 + (5 * node + word) % (tokens - 1)) as u32).collect::<Vec<_>>()
        };
        let titles: Vec<_> = (0..tree.names.len()).map(title).collect();
        Self { counts: vec![1; names.len()], tree, categories, texts: titles[..names.len()].into(), titles }
    }

    /// So many outputs that stand for no labels, and so have no titles or hierarchy.
    #[doc(hidden)]
    pub fn numbered(outputs: usize) -> Self {
        let names: Vec<String> = (0..outputs).map(|output| output.to_string()).collect();
        let titles = vec![vec![UNKNOWN]; outputs];
        Self {
            counts: vec![1; outputs],
            tree: CodeTree::flat(&names),
            categories: names,
            texts: titles.clone(),
            titles,
        }
    }

    /// The labels' names.
    pub fn names(&self) -> &[String] {
        &self.tree.names[..self.count()]
    }

    /// How many there are.
    pub fn count(&self) -> usize {
        self.counts.len()
    }
}
