//! Readable folder names for the points of a sweep.

use std::{fs, path::Path};

use clinlab_runs::{Digest, write_atomically};
use clinlab_spec::{DEFAULT_VARIANT, Result};

use crate::Point;

/// In bytes. File systems allow 255.
const LONGEST: usize = 150;
const TITLE: &str = ".title";

/// The last step of a key that says something: `lr`, or `encoder` for `encoder.type`.
fn short(key: &str) -> &str {
    let key = key.strip_suffix(".type").unwrap_or(key);
    key.rsplit('.').next().unwrap_or(key)
}

/// Such as `laat,hidden=128,lr=0.001`.
pub fn title(variant: &str, point: &Point) -> String {
    let values = point.iter().map(|(key, value)| {
        let is_ambiguous = point.keys().any(|other| other != key && short(other) == short(key));
        let value = value.as_str().map_or_else(|| value.to_string(), String::from);
        format!("{}={value}", if is_ambiguous { key } else { short(key) })
    });
    let name = (variant != DEFAULT_VARIANT || point.is_empty()).then(|| variant.to_owned());
    name.into_iter().chain(values).collect::<Vec<_>>().join(",")
}

/// The [`title`] of a variant and point as one step of a path, whatever the names and values hold.
pub fn label(variant: &str, point: &Point) -> String {
    folder_name(title(variant, point))
}

fn folder_name(whole: String) -> String {
    let is_plain = |c: char| c.is_alphanumeric() || "-_.+=,@".contains(c);
    let plain: String = whole.chars().map(|c| if is_plain(c) { c } else { '_' }).collect();
    let plain = plain.trim_start_matches(['.', '-']);
    if plain == whole && (1..=LONGEST).contains(&whole.len()) {
        return whole;
    }
    format!("{}+{}", &plain[..plain.floor_char_boundary(LONGEST)], &Digest::of_value(&whole).short()[..6])
}

/// Keeps the title of the point that the `run` folder is filed under, if the point's folder does not spell it.
pub(crate) fn save_title(run: &Path, title: &str) -> Result<()> {
    let name = folder_name(title.into());
    match run.parent() {
        Some(point) if name != title && point.ends_with(&name) && !point.join(TITLE).exists() => {
            write_atomically(&point.join(TITLE), title)
        }
        _ => Ok(()),
    }
}

/// The title of the point that the `run` folder is filed under, if the point's folder does not spell it.
pub fn saved_title(run: &Path) -> Option<String> {
    fs::read_to_string(run.parent()?.join(TITLE)).ok()
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_label_is_short_and_stays_in_its_folder() {
        let point = json!({ "encoder.type": "cnn", "a.dropout": 0.5, "b.dropout": 0, "optimizer.lr": 1e-3 });
        assert_eq!(
            label("default", point.as_object().unwrap()),
            "encoder=cnn,a.dropout=0.5,b.dropout=0,lr=0.001"
        );
        let odd = ["..", "../x", "", "a b", "a/b", &"病".repeat(200)].map(|name| label(name, &Point::new()));
        assert!(
            odd.iter().all(|label| !label.starts_with('.')
                && !label.contains('/')
                && (1..200).contains(&label.len()))
        );
        assert_ne!(odd[3], odd[4]);
    }
}
