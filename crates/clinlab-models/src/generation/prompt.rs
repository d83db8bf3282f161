//! What a text is written from, as numbers.

use clinlab_text::PADDING;

/// The token that stands before and after a text, and between names.
pub const BOUNDARY: u32 = PADDING;

/// A keyword, an entity or a relation.
#[derive(Clone, Debug, Default)]
pub struct Name {
    /// The name's tokens, of which there is at least one.
    pub tokens: Vec<u32>,
    /// The symbol that copying each of them writes.
    pub symbols: Vec<u32>,
    /// The symbol that copying all of it writes.
    pub whole: u32,
}

/// Keywords and a graph, each given by its place in `names`.
#[derive(Clone, Debug, Default)]
pub struct Prompt {
    /// Distinct names.
    pub names: Vec<Name>,
    /// At least one.
    pub keywords: Vec<usize>,
    /// Each once, with all that are in `triples`.
    pub entities: Vec<usize>,
    /// Distinct subjects, relations and objects.
    pub triples: Vec<[usize; 3]>,
    /// The tokens of each symbol past the vocabulary.
    pub extras: Vec<Vec<u32>>,
    /// The symbols of the reference, if the graph encoder reads it and there is one.
    pub mentions: Option<Vec<u32>>,
}

impl Prompt {
    /// A chain of `triples` triples among names of up to three random `tokens`, for benchmarks and checks.
    pub fn invented(keywords: usize, triples: usize, tokens: usize, random: &mut impl rand::Rng) -> Self {
        let mut prompt = Self::default();
        for index in 0..keywords.max(2 * triples + 1) {
            let own: Vec<_> = (0..=index % 3).map(|_| random.random_range(2..tokens as u32)).collect();
            let whole = if let [token] = own[..] { token } else { (tokens + prompt.extras.len()) as u32 };
            prompt.extras.extend((own.len() > 1).then(|| own.clone()));
            prompt.names.push(Name { symbols: own.clone(), tokens: own, whole });
        }
        prompt.keywords = (0..keywords).collect();
        prompt.entities = (0..=triples).filter(|_| triples > 0).collect();
        prompt.triples = (0..triples).map(|index| [index, triples + 1 + index, index + 1]).collect();
        prompt
    }
}
