//! Deals with repeated and blank rows, as the options say.

use std::path::Path;

use clinlab_runs::FlowStep;
use clinlab_spec::{Error, Result};
use clinlab_table::{BadRows, LARGEST_ROW, Place, SetIn, is_missing};
use foldhash::HashMap;

use super::{BlankKeywords, Blanks, Layout, RepeatedIds, RepeatedTexts};
use crate::{Cleaning, Example, ExampleSchema, GraphInput, InputKind, TargetKind, ids::plain};

/// For each row, the first one with its key, unless that is itself.
fn repeats(rows: &[Example], key: impl Fn(&Example) -> &str) -> Vec<Option<usize>> {
    let mut first_with = HashMap::default();
    let earlier = |(index, row)| {
        let first = *first_with.entry(key(row)).or_insert(index);
        (first != index && !key(row).is_empty()).then_some(first)
    };
    rows.iter().enumerate().map(earlier).collect()
}

/// Removes each repeat, after `absorb` has added it to the first of its kind and said whether it fits.
fn fold(
    rows: &mut Vec<Example>,
    repeats: &[Option<usize>],
    mut absorb: impl FnMut(&mut Example, Example) -> bool,
) -> BadRows {
    let mut clashes = BadRows::default();
    for (index, first) in repeats.iter().enumerate().filter_map(|(index, first)| Some((index, (*first)?))) {
        let (place, repeat) = (rows[index].place.clone(), std::mem::take(&mut rows[index]));
        if !absorb(&mut rows[first], repeat) {
            clashes.add(&place, Some(&rows[first].place));
        }
    }
    let mut repeats = repeats.iter();
    rows.retain(|_| repeats.next().is_some_and(Option::is_none));
    clashes
}

/// Adds all that `other` says but its text, and tells whether the two agree.
pub(super) fn unite(example: &mut Example, mut other: Example, schema: ExampleSchema) -> bool {
    fn fill<T: Clone + PartialEq>(ours: &mut Option<T>, theirs: Option<T>) -> bool {
        theirs.is_none_or(|theirs| *ours.get_or_insert(theirs.clone()) == theirs)
    }
    let takes_more = schema.takes_spans() || example.labels.is_empty();
    let labels_agree =
        takes_more || other.labels.is_empty() || example.classes(schema).eq(other.classes(schema));
    if takes_more {
        for label in std::mem::take(&mut other.labels) {
            if let Err(position) = example.labels.binary_search(&label) {
                example.labels.insert(position, label);
            }
        }
    }
    example.synthetic |= other.synthetic;
    let notes_agree = labels_agree & fill(&mut example.patient, other.patient.take());
    let Some(other) = other.take_details() else { return notes_agree && example.facts.key().is_none() };
    let adds_triple = other.metadata.has_triple_columns;
    for triple in other.facts.triples.iter().filter(|_| adds_triple) {
        if !example.facts.triples.contains(triple) && example.facts.triples.len() <= GraphInput::MOST {
            example.facts.triples.push(triple.clone());
        }
    }
    for (column, value) in other.attributes {
        let ours = example.attributes.entry(column).or_default();
        if ours.is_empty() {
            *ours = value;
        }
    }
    for output in other.outputs {
        if !example.outputs.contains(&output) {
            example.outputs.push(output);
        }
    }
    example.add_spans(other.spans);
    example.metadata.has_label_flags |= other.metadata.has_label_flags;
    example.metadata.numeric_labels |= other.metadata.numeric_labels;
    let numbers_agree = other.number.is_none_or(|theirs| *example.number.get_or_insert(theirs) == theirs);
    notes_agree
        & numbers_agree
        & if adds_triple {
            example.facts.keywords == other.facts.keywords
        } else {
            example.facts.key() == other.facts.key()
        }
        & fill(&mut example.metadata.split, other.metadata.split)
}

/// Puts the text of `piece` after that of `first`, and moves its spans with it.
fn join(first: &mut Example, piece: &mut Example) {
    if !piece.spans.is_empty() {
        let before = first.offsets().count() + 2 + usize::from(piece.given_text().starts_with('\u{feff}'));
        piece.spans.iter_mut().for_each(|span| span.shift(before));
    }
    if let Some(theirs) = &piece.metadata.uncleaned
        && let Some(ours) = &mut first.metadata.uncleaned
    {
        ours.parts.extend_from_slice(&theirs.parts);
    }
    first.text += "\n\n";
    first.text += &piece.text;
}

const DISAGREEING: &str = "rows that would be merged have a different outcome, graph, patient or split";

pub(super) fn refuse_repeated_ids(repeats: &BadRows, set_in: &SetIn) -> Result<()> {
    if repeats.count() == 0 {
        return Ok(());
    }
    let help = set_in.or_set(
        "give each example an id of its own",
        "if each label, triple or reference has a row",
        "repeated_ids",
        "\"merge\"",
    );
    let help = set_in.or_set(help, "if each part of a text has a row", "repeated_ids", "\"join\"");
    let help = set_in.or_set(help, "to keep only the first row", "repeated_ids", "\"first\"");
    repeats.refuse("the id repeats an earlier one", &help)
}

fn merge_ids(
    rows: &mut Vec<Example>,
    rule: RepeatedIds,
    schema: ExampleSchema,
    set_in: &SetIn,
) -> Result<()> {
    let repeats = repeats(rows, |row| plain(&row.id));
    let mut retold = BadRows::default();
    let clashes = fold(rows, &repeats, |first, mut repeat| {
        let text = repeat.text.trim();
        let has_spans = !first.spans.is_empty() || !repeat.spans.is_empty();
        match rule {
            RepeatedIds::Refuse => return false,
            RepeatedIds::First => return true,
            _ if text.is_empty() => {}
            _ if first.text.trim().is_empty() => {
                first.text.clone_from(&repeat.text);
                first.metadata.uncleaned.clone_from(&repeat.metadata.uncleaned);
            }
            RepeatedIds::Join => join(first, &mut repeat),
            RepeatedIds::Merge if has_spans && first.text != repeat.text => {
                retold.add(&repeat.place, Some(&first.place))
            }
            RepeatedIds::Merge if schema.target == TargetKind::Text => {
                for text in repeat.references() {
                    // Each row of a graph's triples repeats its text.
                    if !repeat.metadata.has_triple_columns || first.references().all(|known| known != text) {
                        first.other_texts.push(text.into());
                    }
                }
            }
            RepeatedIds::Merge if first.text.trim() != text => retold.add(&repeat.place, Some(&first.place)),
            RepeatedIds::Merge => {}
        }
        unite(first, repeat, schema)
    });
    if rule == RepeatedIds::Refuse {
        return refuse_repeated_ids(&clashes, set_in);
    }
    retold.refuse(
        "one id has two texts",
        &set_in.or_set("correct the ids", "to keep both", "repeated_ids", "\"join\""),
    )?;
    clashes.refuse(
        DISAGREEING,
        &set_in.or_set("correct the rows", "to keep only the first row", "repeated_ids", "\"first\""),
    )
}

/// `what` is the kind of cell that `is_blank` looks at, and `key` the option that sets the `rule`.
fn treat_blanks(
    rows: &mut Vec<Example>,
    rule: Blanks,
    [what, key]: [&str; 2],
    set_in: &SetIn,
    stage: &mut FlowStep,
    is_blank: impl Fn(&Example) -> bool,
) -> Result<()> {
    let cause = format!("the {what} is blank");
    match rule {
        Blanks::Keep => {}
        Blanks::Drop => stage.remove(rows, &cause, is_blank),
        Blanks::Refuse => {
            BadRows::from_iter(rows.iter().filter(|row| is_blank(row)).map(|row| &row.place))
                .refuse(&cause, &set_in.or_set("fill it in", "to leave such rows out", key, "\"drop\""))?
        }
    }
    Ok(())
}

pub(super) fn no_whole_row(path: &Path, stage: &FlowStep) -> Error {
    Place::file(path.display()).error(stage, "name a file with at least one whole row")
}

impl Layout {
    /// Turns the rows of `path` into examples.
    pub(crate) fn tidy(
        &self,
        rows: &mut Vec<Example>,
        path: &Path,
        schema: ExampleSchema,
    ) -> Result<FlowStep> {
        let stage = self.tidy_rows(rows, FlowStep::of_rows(path, rows.len()), schema)?;
        if rows.is_empty() { Err(no_whole_row(path, &stage)) } else { Ok(stage) }
    }

    /// Does the work of [`Layout::tidy`], and counts what it leaves out in `stage`.
    pub(super) fn tidy_rows(
        &self,
        rows: &mut Vec<Example>,
        mut stage: FlowStep,
        schema: ExampleSchema,
    ) -> Result<FlowStep> {
        let set_in = &self.table.set_in;
        let rule = self.repeated_ids.unwrap_or(RepeatedIds::Refuse);
        // Cleaning would take out the blank lines between joined pieces.
        let (early, late) =
            if rule == RepeatedIds::Join { (self.cleaning, None) } else { (None, self.cleaning) };
        // A note that is predicted on may be given spans, which count in its text as it was given.
        let keeps_offsets = schema.takes_spans() || (self.keeps_blank_rows && !self.as_timeline);
        let clean = if keeps_offsets { Cleaning::apply_keeping_offsets } else { Cleaning::apply };
        clean(early.unwrap_or_default(), rows)?;
        if !self.as_timeline {
            merge_ids(rows, rule, schema, set_in)?;
        }
        let reason =
            if rule == RepeatedIds::First { "the id repeats" } else { "merged with a row of the same id" };
        stage.exclude(reason, stage.kept() - rows.len());

        let rule = match (schema.target, self.blank_texts) {
            (TargetKind::Text | TargetKind::Output, None | Some(Blanks::Keep)) => Blanks::Refuse,
            // A spreadsheet's row of totals has no text, and its number would dwarf every other.
            (TargetKind::Number, None) if schema.input == InputKind::Text => Blanks::Refuse,
            (_, rule) => rule.unwrap_or(Blanks::Keep),
        };
        treat_blanks(rows, rule, ["text", "blank_texts"], set_in, &mut stage, |row| {
            row.text.trim().is_empty()
        })?;
        if schema.has_graph() {
            let rule = match self.blank_keywords {
                Some(BlankKeywords::Drop) => Blanks::Drop,
                Some(BlankKeywords::Refuse) | None => Blanks::Refuse,
            };
            treat_blanks(rows, rule, ["keyword", "blank_keywords"], set_in, &mut stage, |row| {
                row.facts.is_empty()
            })?;
        }
        if self.repeated_texts == Some(RepeatedTexts::Merge) && schema.input != InputKind::TextPair {
            let repeats = repeats(rows, |row| row.text.trim());
            // Offsets hold only in the very same text.
            fold(rows, &repeats, |first, repeat| {
                (repeat.spans.is_empty() || repeat.given_text() == first.given_text())
                    && unite(first, repeat, schema)
            })
            .refuse(
                DISAGREEING,
                &set_in.or_set(
                    "choose the multilabel task",
                    "to keep the rows apart",
                    "repeated_texts",
                    "\"keep\"",
                ),
            )?;
            stage.exclude("merged with a row of the same text", stage.kept() - rows.len());
        }
        let rule = match (schema.target, self.blank_labels) {
            (TargetKind::None | TargetKind::Text, _) | (TargetKind::Labels | TargetKind::Spans, None) => {
                Blanks::Keep
            }
            (_, None) | (TargetKind::Class | TargetKind::Number | TargetKind::Output, Some(Blanks::Keep)) => {
                Blanks::Refuse
            }
            (_, Some(rule)) => rule,
        };
        if matches!(schema.target, TargetKind::Class | TargetKind::Labels)
            && self.blank_labels != Some(Blanks::Keep)
        {
            let is_unclear = |row: &&Example| matches!(&row.labels[..], [label] if is_missing(label));
            rows.iter().filter(is_unclear).map(|row| &row.place).collect::<BadRows>().refuse(
                "the label looks like a missing value, such as NA or NULL,",
                &set_in.or_set(
                    set_in.or_set("fill it in", "to leave such rows out", "blank_labels", "\"drop\""),
                    "if it is a label",
                    "blank_labels",
                    "\"keep\"",
                ),
            )?;
        }
        let answer = if schema.target == TargetKind::Output { "reference" } else { "label" };
        treat_blanks(rows, rule, [answer, "blank_labels"], set_in, &mut stage, |row| {
            let has_answer = row.metadata.has_label_flags && schema.target == TargetKind::Labels;
            row.labels.is_empty() && row.number.is_none() && row.outputs.is_empty() && !has_answer
        })?;
        if schema.target == TargetKind::Binary {
            for row in rows.iter_mut().filter(|row| row.labels.is_empty()) {
                row.labels.push("0".into());
            }
        }
        for row in rows.iter() {
            // Joining may have made it larger than any row.
            if row.text.len() > LARGEST_ROW {
                return Err(row.place.too_large());
            }
            row.facts.validate(&row.place)?;
        }
        clean(late.unwrap_or_default(), rows)?;
        Ok(stage)
    }
}
