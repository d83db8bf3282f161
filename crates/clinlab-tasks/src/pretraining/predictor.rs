//! A stored pretrained encoder at work.

use clinlab_data::{Example, Vocabulary};
use clinlab_runs::{Count, Observer, Phase, Scores};
use clinlab_spec::Result;
use serde_json::json;

use super::{
    pipeline::{PretrainingPipeline, PretrainingRecord},
    totals::LmTotals,
};
use crate::{
    Detail, Evaluation, Language, Predictor,
    language::LoadedBackbone,
    predictor::{Rows, row},
    unread::{NoteWarnings, has_known_word},
};

pub struct PretrainingPredictor<'a> {
    pub task: &'a PretrainingPipeline,
    pub record: PretrainingRecord,
    pub vocabulary: Box<dyn Vocabulary>,
    pub built: LoadedBackbone,
}

fn with_id(note: &Example, fields: Scores) -> Scores {
    row(json!({ "id": note.id })).into_iter().chain(fields).collect()
}

impl Predictor for PretrainingPredictor<'_> {
    fn predict<'a>(
        &'a self,
        notes: &'a [Example],
        detail: Detail,
        observer: &dyn Observer,
    ) -> Result<Rows<'a>> {
        let (model, words) = (self.built.with(&*self.vocabulary), &self.record.words);
        let phase = Phase::begin(observer, "predicting", "notes", notes.len());
        let (mut rows, mut is_unknown) = (Vec::new(), Vec::new());
        for note in notes {
            rows.push(with_id(note, self.task.method.predict(note, model, words, detail, observer)?));
            is_unknown.push(!has_known_word(&model.vocabulary.encode(&note.text), model.vocabulary));
            phase.advance(1)?;
        }
        let warnings = NoteWarnings::new(None, notes, observer);
        warnings.count(Count::NO_KNOWN_WORD, None, |note| is_unknown[note]);
        warnings.count_cleaned_numbers();
        Ok(Box::new(rows.into_iter()))
    }

    fn evaluate<'a>(
        &'a self,
        name: &str,
        notes: &'a [Example],
        observer: &dyn Observer,
    ) -> Result<Evaluation<'a>> {
        let all_totals = self.task.totals(
            Some(name),
            notes,
            self.built.with(&*self.vocabulary),
            &self.record.words,
            observer,
        )?;
        let measures = self.task.method.measures();
        let mut metrics = LmTotals::sum(&all_totals).scores(&measures);
        metrics.extend(self.record.scores_before(notes));
        let rows = notes.iter().zip(all_totals).map(move |(note, totals)| {
            let mut fields = with_id(note, totals.scores(&measures));
            fields.insert("guesses".into(), totals.0[0].asked.into());
            fields
        });
        Ok(Evaluation::new(metrics, Box::new(rows)))
    }

    fn language(&self) -> Option<Language<'_>> {
        Some(self.built.with(&*self.vocabulary))
    }
}
