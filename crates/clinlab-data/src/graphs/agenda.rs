//! AGENDA, in GraphWriter's TSV or its JSON.

use std::path::Path;

use clinlab_runs::Observer;
use clinlab_spec::Result;
use clinlab_table::{BadRows, LARGEST_ROW, Place, extension, read_file_lines, read_json};
use serde::Deserialize;

use crate::{Example, GraphInput};

const RELATIONS: [&str; 7] =
    ["USED-FOR", "CONJUNCTION", "FEATURE-OF", "PART-OF", "COMPARE", "EVALUATE-FOR", "HYPONYM-OF"];
const HELP: &str = "give AGENDA as GraphWriter's repository has it";

/// Tokenised text as it would be written, with each placeholder such as `<method_0>` as its entity.
fn expand(text: &str, entities: &[&str], place: &Place) -> Result<String> {
    let mut words = Vec::new();
    for word in text.split_whitespace() {
        let inner = word.strip_prefix('<').and_then(|word| word.strip_suffix('>')?.rsplit_once('_'));
        match inner.and_then(|(_, index)| index.parse::<usize>().ok()) {
            Some(index) => words.push(
                *entities.get(index).ok_or_else(|| place.error("a placeholder names no entity", HELP))?,
            ),
            None => words.push(word),
        }
    }
    if words.iter().map(|word| word.len()).sum::<usize>() > LARGEST_ROW {
        return Err(place.too_large());
    }
    let brackets =
        [("-lrb-", "("), ("-rrb-", ")"), ("-lsb-", "["), ("-rsb-", "]"), ("-lcb-", "{"), ("-rcb-", "}")];
    let bracket = |word| {
        brackets.iter().find(|(name, _)| name.eq_ignore_ascii_case(word)).map_or(word, |(_, sign)| sign)
    };
    Ok(words.iter().flat_map(|word| word.split_whitespace()).map(bracket).collect::<Vec<_>>().join(" "))
}

/// The title is the one keyword. The data has some blank names, which go with their triples.
fn example(
    number: usize,
    title: &str,
    entities: &[&str],
    triples: Vec<[&str; 3]>,
    text: &str,
    place: Place,
    blanks: &mut BadRows,
) -> Result<Example> {
    // Each triple copies its names.
    GraphInput::validate_sizes(
        entities.iter().map(|name| name.chars().count()).chain([triples.len()]),
        &place,
    )?;
    let name = |name: &str| expand(name, &[], &place);
    let is_named = |name: &&str| !name.trim().is_empty();
    let triple = |[head, label, tail]: [&str; 3]| {
        Ok([name(head)?, label.to_lowercase().replace('-', " "), name(tail)?])
    };
    for _ in triples.iter().filter(|triple| !triple.iter().all(is_named)) {
        blanks.add(&place, None);
    }
    let facts = GraphInput {
        keywords: [title].into_iter().filter(is_named).map(name).collect::<Result<_>>()?,
        entities: entities.iter().copied().filter(is_named).map(name).collect::<Result<_>>()?,
        triples: triples
            .into_iter()
            .filter(|triple| triple.iter().all(is_named))
            .map(triple)
            .collect::<Result<_>>()?,
    };
    let mut example =
        Example::of_facts(number.to_string(), facts, vec![expand(text, entities, &place)?], place)?;
    example.has_no_own_id = true;
    Ok(example)
}

fn read_line(number: usize, line: &str, place: Place, blanks: &mut BadRows) -> Result<Example> {
    let [title, entities, _, triples, text, ..] = line.split('\t').collect::<Vec<_>>()[..] else {
        return Err(place.error("it has fewer than five columns", HELP));
    };
    let entities: Vec<_> = entities.split(" ; ").collect();
    let triple = |numbers: &str| match numbers
        .split_whitespace()
        .map(|it| it.parse().ok())
        .collect::<Option<Vec<usize>>>()?[..]
    {
        [head, label, tail] => Some([*entities.get(head)?, *RELATIONS.get(label)?, *entities.get(tail)?]),
        _ => None,
    };
    let triples: Option<_> = triples.split(';').filter(|it| !it.trim().is_empty()).map(triple).collect();
    let triples = triples.ok_or_else(|| {
        place.error("a triple is not the numbers of an entity, a relation and an entity", HELP)
    })?;
    example(number, title, &entities, triples, text, place, blanks)
}

#[derive(Deserialize)]
struct AgendaEntry {
    title: String,
    entities: Vec<String>,
    relations: Vec<String>,
    r#abstract: String,
}

impl AgendaEntry {
    fn read(&self, number: usize, place: Place, blanks: &mut BadRows) -> Result<Example> {
        let triples: Option<_> = (self.relations.iter())
            .map(|text| {
                RELATIONS.iter().find_map(|label| {
                    text.split_once(&format!("-- {label} --")).map(|(head, tail)| [head, label, tail])
                })
            })
            .collect();
        let triples =
            triples.ok_or_else(|| place.error("a relation is not `head -- LABEL -- tail`", HELP))?;
        example(
            number,
            &self.title,
            &self.entities.iter().map(String::as_str).collect::<Vec<_>>(),
            triples,
            &self.r#abstract,
            place,
            blanks,
        )
    }
}

pub fn read(path: &Path, observer: &dyn Observer) -> Result<Vec<Example>> {
    let mut blanks = BadRows::default();
    let examples = read_examples(path, &mut blanks)?;
    blanks.warn("a triple with a blank name is left out", observer);
    Ok(examples)
}

fn read_examples(path: &Path, blanks: &mut BadRows) -> Result<Vec<Example>> {
    if extension(path) == "json" {
        let (entries, file): (Vec<AgendaEntry>, _) = read_json(path, "a list of AGENDA's examples")?;
        return (1..)
            .zip(&entries)
            .map(|(number, entry)| entry.read(number, file.at(number, 0), blanks))
            .collect();
    }
    let mut examples = Vec::new();
    read_file_lines(path, |place, line| {
        read_line(examples.len() + 1, line, place, blanks).map(|example| examples.push(example))
    })?;
    Ok(examples)
}
