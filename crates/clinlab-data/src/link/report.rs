//! How a data set was linked, and the files that show it.

use std::path::{Path, PathBuf};

use clinlab_runs::write_with;
use clinlab_spec::Result;
use serde::Serialize;

/// A keyword that was linked to an entity of another name.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct FuzzyLink {
    /// The keyword as it was first written.
    pub keyword: String,
    /// The entity as the graph writes it.
    pub entity: String,
    /// 1 / (1 + the distance).
    pub score: f64,
    /// How often the keyword is used.
    pub uses: usize,
}

/// How a data set was linked.
#[derive(Clone, Debug, Default, Serialize)]
#[non_exhaustive]
pub struct Links {
    /// The knowledge graph's distinct triples.
    pub graph_triples: usize,
    /// The graph's entities.
    pub graph_entities: usize,
    /// The keywords of all examples, each as often as it is used.
    pub keywords: usize,
    /// How many of those are an entity's name.
    pub exact: usize,
    /// How many were linked to another name.
    pub fuzzy: usize,
    /// Each of those once, the least sure first.
    pub fuzzy_links: Vec<FuzzyLink>,
}

/// A cell that a spreadsheet will not take for a formula.
fn escape_formula(text: &str) -> String {
    if text.starts_with(['=', '+', '-', '@']) { format!("'{text}") } else { text.into() }
}

impl Links {
    /// What looks wrong with the links, if anything does.
    pub(crate) fn warning(&self) -> Option<String> {
        let Self { keywords, exact, fuzzy, .. } = *self;
        if exact + fuzzy == 0 {
            return Some(format!(
                "none of the {keywords} keywords is linked; check that the graph is in their language"
            ));
        }
        (fuzzy > 5 * exact.max(20)).then(|| {
            format!("{fuzzy} links are fuzzy and only {exact} exact, so most may be wrong; review them, and raise the threshold")
        })
    }

    /// Writes the fuzzy links into `folder`, and gives the path of the file.
    pub fn save(&self, folder: &Path) -> Result<PathBuf> {
        let path = folder.join("fuzzy-links.csv");
        write_with(&path, |file| {
            // Without the mark, Excel garbles Chinese.
            file.write_all("\u{FEFF}keyword,entity,score,uses\n".as_bytes())?;
            let mut table = csv::Writer::from_writer(file);
            self.fuzzy_links.iter().try_for_each(|it| {
                table.serialize((escape_formula(&it.keyword), escape_formula(&it.entity), it.score, it.uses))
            })?;
            table.flush()
        })?;
        Ok(path)
    }
}
