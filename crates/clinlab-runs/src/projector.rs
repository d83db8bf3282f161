//! Named vectors for TensorBoard's projector, which reads them from files beside the events.

use clinlab_spec::Result;

use crate::{RunFolder, write_atomically};

const CONFIG: &str = "projector_config.pbtxt";
const FOLDER: &str = "projector";

/// Vectors of one length, each with a label of one line.
pub type Projection = Vec<(String, Vec<f32>)>;

impl RunFolder {
    /// Replaces what the projector shows. Each name must be fit for a file.
    pub fn project(&self, projections: &[(&str, Projection)]) -> Result<()> {
        for name in [CONFIG, FOLDER] {
            self.discard(name)?;
        }
        let mut config = String::new();
        for (name, points) in projections.iter().filter(|(_, points)| !points.is_empty()) {
            let line =
                |vector: &[f32]| vector.iter().map(f32::to_string).collect::<Vec<_>>().join("\t") + "\n";
            let (labels, vectors): (String, String) =
                points.iter().map(|(label, vector)| (format!("{label}\n"), line(vector))).unzip();
            let files = ["labels", "vectors"].map(|part| format!("{FOLDER}/{name}-{part}.tsv"));
            for (file, text) in files.iter().zip([labels, vectors]) {
                self.put(file, |path| write_atomically(path, text))?;
            }
            let [labels, vectors] = files;
            config += &format!(
                "embeddings {{ tensor_name: {name:?} tensor_path: {vectors:?} metadata_path: {labels:?} }}\n"
            );
        }
        if config.is_empty() { Ok(()) } else { self.put(CONFIG, |path| write_atomically(path, config)) }
    }
}
