//! The text formats of word2vec, fastText and GloVe, and word2vec's binary format.

use std::{
    collections::HashMap,
    io::{BufRead, BufReader, Read},
    path::Path,
};

use clinlab_runs::{Array, Observer, Phase};
use clinlab_spec::Result;
use clinlab_table::{Place, decoded, extension, open_bytes, read_lines};

const MOST_DIMENSIONS: usize = 16_384;
const FORMATS: &str = "give word2vec's or GloVe's text format, or word2vec's binary one in a file named .bin";

/// Collects the vectors of a vocabulary. A token takes that of its own spelling, or else the first
/// that differs only in case.
struct VectorCollector<'a> {
    ids: HashMap<&'a str, usize>,
    exact: Vec<Option<bool>>,
    table: Array,
    seen: usize,
    /// Counts the tokens that have a vector, since a file need not say how long it is.
    phase: Phase<'a>,
}

impl VectorCollector<'_> {
    fn offer(&mut self, word: &str, place: &Place, values: impl FnOnce() -> Option<Vec<f32>>) -> Result<()> {
        self.seen += 1;
        let own = self.ids.get(word).map(|&id| (id, true));
        let Some((id, exact)) = own.or_else(|| Some((*self.ids.get(word.to_lowercase().as_str())?, false)))
        else {
            return self.phase.advance(0);
        };
        self.phase.advance(usize::from(self.exact[id].is_none()))?;
        if self.exact[id] < Some(exact) {
            let values = values().filter(|values| values.iter().all(|value| value.is_finite()));
            let values = values.ok_or_else(|| {
                place.error("the vector holds something other than finite numbers", FORMATS)
            })?;
            self.table.row_mut(id).copy_from_slice(&values);
            self.exact[id] = Some(exact);
        }
        Ok(())
    }

    fn set_width(&mut self, width: usize, place: &Place) -> Result<()> {
        if !(1..=MOST_DIMENSIONS).contains(&width) {
            return Err(
                place.error(format!("{width} dimensions, where 1 to {MOST_DIMENSIONS} are allowed"), FORMATS)
            );
        }
        clinlab_runs::check_memory_for_vectors([self.exact.len(), width])?;
        self.table = Array::zeros([self.exact.len(), width]);
        Ok(())
    }

    /// Returns the number of words that the header promises.
    fn read_text(&mut self, bytes: impl Read, file: &Place) -> Result<Option<usize>> {
        let mut promised = None;
        read_lines(decoded(bytes, None), file, |place, line| {
            let fields: Vec<&str> = line.split_ascii_whitespace().collect();
            if self.table.shape[1] == 0 {
                promised = header(line).map(|(count, _)| count);
                self.set_width(
                    header(line).map_or(fields.len().saturating_sub(1), |(_, width)| width),
                    &place,
                )?;
                if promised.is_some() {
                    return Ok(());
                }
            }
            let width = self.table.shape[1];
            // Some of GloVe's words hold spaces, so the numbers are counted from the end.
            let (word, numbers) = fields.split_at(fields.len().saturating_sub(width));
            if word.is_empty()
                || (word.len() > 1
                    && word[1..].iter().all(|part| part.contains('.') && part.parse::<f32>().is_ok()))
            {
                return Err(place.error(format!("expected a word and {width} numbers"), FORMATS));
            }
            self.offer(&word.join(" "), &place, || numbers.iter().map(|number| number.parse().ok()).collect())
        })?;
        Ok(promised)
    }

    fn read_binary(&mut self, bytes: impl Read, file: &Place) -> Result<Option<usize>> {
        let (mut bytes, mut word) = (BufReader::new(bytes), Vec::new());
        (&mut bytes).take(100).read_until(b'\n', &mut word).map_err(|cause| file.unreadable(cause))?;
        let (count, width) =
            header(&String::from_utf8_lossy(&word)).ok_or_else(|| file.error("it has no header", FORMATS))?;
        self.set_width(width, file)?;
        let mut vector = vec![0; 4 * width];
        for row in 1..=count {
            let place = file.at(row, 0);
            word.clear();
            let read = (&mut bytes)
                .take(1 << 16)
                .read_until(b' ', &mut word)
                .and_then(|_| bytes.read_exact(&mut vector));
            read.map_err(|cause| place.unreadable(cause))?;
            let values =
                || Some(vector.as_chunks().0.iter().map(|bytes| f32::from_le_bytes(*bytes)).collect());
            self.offer(&String::from_utf8_lossy(word.trim_ascii()), &place, values)?;
        }
        Ok(Some(count))
    }
}

fn header(line: &str) -> Option<(usize, usize)> {
    let (count, width) = line.trim().split_once([' ', '\t'])?;
    count.parse().ok().zip(width.parse().ok())
}

/// A row for each of `tokens`, from the file at `path`.
pub fn read_vectors(path: &Path, tokens: &[String], observer: &dyn Observer) -> Result<Array> {
    let ids = tokens.iter().map(String::as_str).zip(0..).collect();
    let phase = Phase::begin(observer, "reading word vectors", "words", tokens.len());
    let mut collector =
        VectorCollector { ids, exact: vec![None; tokens.len()], table: Array::zeros([0, 0]), seen: 0, phase };
    let (bytes, file) = (open_bytes(path)?, Place::file(path.display()));
    let binary = extension(path) == "bin";
    let promised =
        if binary { collector.read_binary(bytes, &file)? } else { collector.read_text(bytes, &file)? };
    if let Some(promised) = promised.filter(|&promised| promised != collector.seen) {
        return Err(
            file.unreadable(format!("it holds {} words, and its header says {promised}", collector.seen))
        );
    }
    if collector.exact.iter().all(Option::is_none) {
        return Err(file.error(
            "it has no vector for any word of the vocabulary",
            "give vectors for the notes' language",
        ));
    }
    Ok(collector.table)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn read(name: &str, bytes: &[u8]) -> Result<Vec<f32>> {
        let folder = tempfile::tempdir().unwrap();
        std::fs::write(folder.path().join(name), bytes).unwrap();
        read_vectors(
            &folder.path().join(name),
            &["fever", "rare", "cough"].map(String::from),
            &clinlab_runs::Silent,
        )
        .map(|table| table.values)
    }

    #[test]
    fn every_format_gives_the_same_table() {
        let rows =
            [("Fever", [9.0f32, 9.0]), ("Cough", [3.0, 4.0]), ("other", [7.0, 7.0]), ("fever", [1.0, -0.5])];
        let text: String = rows.iter().map(|(word, [a, b])| format!("{word} {a} {b} \r\n")).collect();
        let mut binary = b"4 2\n".to_vec();
        for (word, [a, b]) in rows {
            binary.extend([word.as_bytes(), b" ", &a.to_le_bytes(), &b.to_le_bytes(), b"\n"].concat());
        }
        let expected = [1.0, -0.5, 0.0, 0.0, 3.0, 4.0];
        assert_eq!(read("glove.txt", format!("{text}. . . 5 5\n").as_bytes()).unwrap(), expected);
        assert_eq!(read("words.vec", format!("\u{feff}4 2\n{text}").as_bytes()).unwrap(), expected);
        assert_eq!(read("words.bin", &binary).unwrap(), expected);
        assert!(read("cut.bin", &binary[..binary.len() - 3]).unwrap_err().message().contains("row 4"));
    }

    #[test]
    fn a_damaged_file_is_refused_at_its_line() {
        for (text, cause) in [
            ("fever 1 2\ncough 1\n", "line 2: expected a word and 2 numbers"),
            ("fever 1 2\ncough 1.0 2.0 3.0\n", "line 2: expected a word and 2 numbers"),
            ("fever 1 nan\n", "line 1: the vector holds"),
            ("3 2\nfever 1 2\n", "header says 3"),
            ("fiebre 1 2\n", "no vector for any word of the vocabulary"),
        ] {
            assert!(read("words.txt", text.as_bytes()).unwrap_err().message().contains(cause), "{text}");
        }
    }
}
