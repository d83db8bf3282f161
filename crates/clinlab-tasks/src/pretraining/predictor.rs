//! A stored pretrained encoder at work.

use std::sync::Arc;

use clinlab_data::Example;
use clinlab_runs::{CountedWarning, Observer, Phase};
use clinlab_spec::Result;
use clinlab_text::Vocabulary;

use super::{LmPrediction, components::PretrainingPipeline, record::PretrainingRecord, totals::LmTotals};
use crate::{
    Detail, Evaluation, Language, Predicted, Predictor,
    language::LoadedBackbone,
    unread::{NoteWarnings, has_known_word},
};

pub struct PretrainingPredictor {
    pub task: Arc<PretrainingPipeline>,
    pub record: PretrainingRecord,
    pub vocabulary: Box<dyn Vocabulary>,
    pub built: LoadedBackbone,
}

impl Predictor for PretrainingPredictor {
    type Prediction = LmPrediction;

    fn predict<'a>(
        &'a self,
        notes: &'a [Example],
        detail: Detail,
        observer: &dyn Observer,
    ) -> Result<Predicted<'a, Self::Prediction>> {
        let (model, words) = (self.built.with(&*self.vocabulary), &self.record.words);
        let phase = Phase::begin(observer, "predicting", "notes", notes.len());
        let (mut rows, mut is_unknown) = (Vec::new(), Vec::new());
        for note in notes {
            rows.push(self.task.method.predict(note, model, words, detail, observer)?);
            is_unknown.push(!has_known_word(&model.vocabulary.encode(&note.text), model.vocabulary));
            phase.advance(1)?;
        }
        let warnings = NoteWarnings::new(None, notes, observer);
        warnings.count(CountedWarning::NO_KNOWN_WORD, None, |note| is_unknown[note]);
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
        let rows = all_totals.into_iter().map(move |totals| {
            let mut fields = totals.scores(&measures);
            fields.insert("guesses".into(), totals.0[0].asked.into());
            fields
        });
        Ok(Evaluation::new(metrics, notes, rows))
    }

    fn language(&self) -> Option<Language<'_>> {
        Some(self.built.with(&*self.vocabulary))
    }
}
