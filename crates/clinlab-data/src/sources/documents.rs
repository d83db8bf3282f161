//! The keywords and abstracts that are to be linked.

use std::{collections::BTreeMap, path::Path};

use clinlab_runs::Observer;
use clinlab_spec::Result;
use clinlab_table::{Place, read_file_lines, read_json};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{Corpus, Example, ExampleSchema, GraphInput, Layout, sources::Paths};

#[derive(Clone, Copy, Default, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Documents {
    /// Tables with the columns `keywords` and `text`, in any form that the `files` data type reads.
    #[default]
    Table,
    /// PubMedQA's JSON, whose MeSH headings are the keywords.
    Pubmedqa,
    /// The TSV of the Chinese dataset CSL, either from the whole dataset or from its keyword benchmark.
    Csl,
}

fn example<'a>(
    id: String,
    keywords: impl Iterator<Item = &'a str>,
    text: String,
    place: Place,
) -> Result<Example> {
    let keywords = keywords.map(str::trim).filter(|keyword| !keyword.is_empty()).map(String::from).collect();
    Example::of_any_facts(id, GraphInput { keywords, ..GraphInput::default() }, vec![text], place)
}

#[derive(Deserialize)]
#[serde(rename_all = "SCREAMING_SNAKE_CASE")]
struct Article {
    contexts: Vec<String>,
    long_answer: String,
    meshes: Vec<String>,
}

fn read_pubmedqa(path: &Path) -> Result<Vec<Example>> {
    let (articles, file): (BTreeMap<String, Article>, _) =
        read_json(path, "PubMedQA's articles by their ids")?;
    let one = |(id, article): (String, Article)| {
        let (place, text) = (
            Place::file(format!("{file}, article {id}")),
            [article.contexts.join(" "), article.long_answer].join(" "),
        );
        example(id, article.meshes.iter().map(String::as_str), text, place)
    };
    articles.into_iter().map(one).collect()
}

fn read_csl(path: &Path) -> Result<Vec<Example>> {
    let mut examples = Vec::new();
    read_file_lines(path, |place, line| {
        let (["to keywords", text, keywords] | [_, text, keywords, _, _]) =
            line.split('\t').collect::<Vec<_>>()[..]
        else {
            return Err(place.error(
                "it is not a line of the CSL dataset with keywords",
                "give the whole set, or a file of `benchmark/kg`",
            ));
        };
        let mut example = example((examples.len() + 1).to_string(), keywords.split('_'), text.into(), place)?;
        example.has_no_own_id = true;
        examples.push(example);
        Ok(())
    })?;
    Ok(examples)
}

impl Documents {
    pub fn load(self, paths: &Paths, layout: &Layout, observer: &dyn Observer) -> Result<Corpus> {
        paths.load(layout, ExampleSchema::GRAPH_TO_TEXT, |_, path| match self {
            Self::Table => {
                Ok(layout.rows_at(&[path.into()], ExampleSchema::GRAPH_TO_TEXT, observer)?.examples)
            }
            Self::Pubmedqa => read_pubmedqa(path),
            Self::Csl => read_csl(path),
        })
    }
}
