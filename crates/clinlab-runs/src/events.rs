//! TensorBoard events.
//!
//! They go through tensorboard-rs's record writer. Its `SummaryWriter` loses events at exit and
//! overwrites a file that is reopened within a second.

use std::{
    fs::File,
    path::{Path, PathBuf},
};

use chrono::Utc;
use clinlab_spec::{AtPath, Result, Setting};
use protobuf::{Message, well_known_types};
use serde_json::Value;
use tensorboard_proto::{
    api::Status,
    event::{Event, SessionLog_SessionStatus},
    plugin_hparams::HParamsPluginData,
    plugin_pr_curve::PrCurvePluginData,
    summary::{Summary, Summary_Value},
    tensor::TensorProto,
    tensor_shape::TensorShapeProto_Dim,
    types::DataType,
};
use tensorboard_rs::{record_writer::RecordWriter, summary};

use crate::{Lease, leases::replaced};

const HISTOGRAM_BUCKETS: usize = 30;

/// The confusion counts at one threshold: true and false positives, true and false negatives.
pub type PrPoint = [u64; 4];

/// One attempt's event file. Each event reaches the operating system before its method returns.
pub struct Events {
    /// Unset, the events are discarded.
    file: Option<File>,
    path: PathBuf,
    gate: Option<PathBuf>,
}

fn now() -> f64 {
    Utc::now().timestamp_micros() as f64 / 1e6
}

impl Events {
    /// A name for the file of the `attempt`th process to work in a folder.
    pub fn file_name(attempt: usize) -> String {
        // TensorBoard reads files in the order of their names, and hosts' clocks can disagree.
        format!("events.out.tfevents.{attempt:06}.{}", Utc::now().timestamp_micros())
    }

    /// Starts the file at `path`.
    pub fn create(path: &Path) -> Result<Self> {
        let mut events =
            Self { file: Some(File::create(path).writing(path)?), path: path.into(), gate: None };
        events.write(0, |event| event.set_file_version("brain.Event:2".into()))?;
        Ok(events)
    }

    /// Events that go nowhere.
    pub fn discarding() -> Self {
        Self { file: None, path: PathBuf::new(), gate: None }
    }

    /// For a file that has been moved to `path`, and may grow only while `lease` holds.
    pub(crate) fn owned_by(self, lease: &Lease, path: PathBuf) -> Self {
        Self { path, gate: Some(lease.gate()), ..self }
    }

    fn write(&mut self, step: u64, fill: impl FnOnce(&mut Event)) -> Result<()> {
        if self.gate.as_ref().is_some_and(|gate| !gate.exists()) {
            return Err(replaced());
        }
        let Some(file) = &mut self.file else { return Ok(()) };
        let mut event = Event { wall_time: now(), step: step as i64, ..Event::new() };
        fill(&mut event);
        let mut record = Vec::new();
        RecordWriter::new(&mut record)
            .write(&event.write_to_bytes().writing(&self.path)?)
            .writing(&self.path)?;
        std::io::Write::write_all(file, &record).writing(&self.path)
    }

    fn plugin(
        &mut self,
        plugin: &str,
        content: Vec<u8>,
        tag: &str,
        step: u64,
        tensor: TensorProto,
    ) -> Result<()> {
        let mut value = Summary_Value { tag: tag.into(), ..Summary_Value::new() };
        value.set_tensor(tensor);
        let data = value.mut_metadata().mut_plugin_data();
        (data.plugin_name, data.content) = (plugin.into(), content);
        self.write(step, |event| event.set_summary(Summary { value: vec![value].into(), ..Summary::new() }))
    }

    /// Makes what was written survive a power cut.
    pub fn sync(&self) -> Result<()> {
        self.file.as_ref().map_or(Ok(()), File::sync_data).writing(&self.path)
    }

    /// Tells TensorBoard to forget what earlier attempts logged at `step` and later, since it is
    /// about to be logged again.
    pub fn start_from(&mut self, step: u64) -> Result<()> {
        self.write(step, |event| event.mut_session_log().status = SessionLog_SessionStatus::START)
    }

    /// Logs a number.
    pub fn scalar(&mut self, tag: &str, step: u64, value: f64) -> Result<()> {
        self.write(step, |event| event.set_summary(summary::scalar(tag, value as f32)))
    }

    /// Logs the distribution of the finite `values`.
    pub fn histogram(&mut self, tag: &str, step: u64, values: &[f32]) -> Result<()> {
        let finite = || values.iter().map(|&value| f64::from(value)).filter(|value| value.is_finite());
        let (Some(low), Some(high)) = (finite().reduce(f64::min), finite().reduce(f64::max)) else {
            return Ok(());
        };
        let buckets = if low < high { HISTOGRAM_BUCKETS } else { 1 };
        let width = (high - low) / buckets as f64;
        let mut counts = vec![0.0; buckets];
        for value in finite() {
            counts[(((value - low) / width) as usize).min(buckets - 1)] += 1.0;
        }
        let limits: Vec<f64> = (1..=buckets).map(|bucket| low + width * bucket as f64).collect();
        let (count, sum, squares) =
            (counts.iter().sum(), finite().sum(), finite().map(|value| value * value).sum());
        let summary = summary::histogram_raw(tag, low, high, count, sum, squares, &limits, &counts);
        self.write(step, |event| event.set_summary(summary))
    }

    /// Logs text, to be shown as it is.
    pub fn text(&mut self, tag: &str, step: u64, text: &str) -> Result<()> {
        // TensorBoard renders Markdown, in which an indented block is literal.
        let block: String = text.split(['\n', '\r']).flat_map(|line| ["    ", line, "\n"]).collect();
        let tensor =
            TensorProto { string_val: vec![block.into()].into(), ..tensor(DataType::DT_STRING, &[1]) };
        self.plugin("text", Vec::new(), tag, step, tensor)
    }

    /// Logs a precision-recall curve from evenly spaced thresholds that run from 0 to 1.
    pub fn pr_curve(&mut self, tag: &str, step: u64, points: &[PrPoint]) -> Result<()> {
        let ratio = |hits: u64, others: u64| hits as f32 / (hits + others).max(1) as f32;
        let counts = (0..4).flat_map(|row| points.iter().map(move |point| point[row] as f32));
        let rates =
            [1, 3].into_iter().flat_map(|row| points.iter().map(move |point| ratio(point[0], point[row])));
        let tensor = TensorProto {
            float_val: counts.chain(rates).collect(),
            ..tensor(DataType::DT_FLOAT, &[6, points.len()])
        };
        let content = PrCurvePluginData { num_thresholds: points.len() as u32, ..PrCurvePluginData::new() };
        self.plugin("pr_curves", content.write_to_bytes().writing(&self.path)?, tag, step, tensor)
    }

    /// Logs the settings, but for paths, and any `further` facts as the run's hyperparameters.
    pub fn hparams(&mut self, settings: &[Setting], further: &[(&str, Value)]) -> Result<()> {
        let mut data = HParamsPluginData::new();
        let session = data.mut_session_start_info();
        session.start_time_secs = now();
        let shown = settings.iter().filter(|setting| !setting.is_path && !setting.key.starts_with("card."));
        for (key, setting) in shown
            .map(|it| (it.key.as_str(), &it.value))
            .chain(further.iter().map(|(key, value)| (*key, value)))
        {
            let mut value = well_known_types::Value::new();
            match setting {
                Value::Bool(truth) => value.set_bool_value(*truth),
                Value::Number(number) => value.set_number_value(number.as_f64().unwrap_or_default()),
                Value::String(text) => value.set_string_value(text.clone()),
                other => value.set_string_value(other.to_string()),
            }
            session.hparams.insert(key.into(), value);
        }
        self.hparams_event("session_start_info", 0, &data)
    }

    /// Logs how the run ended.
    pub fn end(&mut self, step: u64, succeeded: bool) -> Result<()> {
        let mut data = HParamsPluginData::new();
        let session = data.mut_session_end_info();
        session.status = if succeeded { Status::STATUS_SUCCESS } else { Status::STATUS_FAILURE };
        session.end_time_secs = now();
        self.hparams_event("session_end_info", step, &data)?;
        self.sync()
    }

    fn hparams_event(&mut self, name: &str, step: u64, data: &HParamsPluginData) -> Result<()> {
        let (content, tag) = (data.write_to_bytes().writing(&self.path)?, format!("_hparams_/{name}"));
        self.plugin(
            "hparams",
            content,
            &tag,
            step,
            TensorProto { float_val: vec![0.0], ..tensor(DataType::DT_FLOAT, &[]) },
        )
    }
}

fn tensor(dtype: DataType, shape: &[usize]) -> TensorProto {
    let mut tensor = TensorProto { dtype, ..TensorProto::new() };
    let dimension = |&size: &usize| TensorShapeProto_Dim { size: size as i64, ..TensorShapeProto_Dim::new() };
    tensor.mut_tensor_shape().dim = shape.iter().map(dimension).collect();
    tensor
}
