//! An entry with arrays: a folder that holds a file for each, and a header with their checksums.

use std::{
    fs::{self, File},
    path::Path,
    time::SystemTime,
};

use clinlab_mapped::{ArrayWriter, MappedVec};
use clinlab_spec::{AtPath, Result};
use rayon::prelude::*;
use serde::{Deserialize, Serialize, de::DeserializeOwned};

use super::entry::{read_entry, write_entry};
use crate::{Digest, Lease, Observer, WarningRecorder, create_private_dir};

const HEADER: &str = "header";
/// A smaller array is hashed each time that it is opened. A larger one is synced, and hashed only if it has been touched.
const SMALLEST_TRUSTED: usize = 16 << 20;

/// What the header says of one array.
#[derive(Serialize, Deserialize)]
struct ArrayRecord {
    bytes: usize,
    modified: SystemTime,
    checksum: Digest,
}

fn checksum(bytes: &[u8]) -> Digest {
    let each: Vec<[u8; 32]> = bytes.par_chunks(1 << 22).map(|chunk| blake3::hash(chunk).into()).collect();
    Digest::of_parts(each)
}

pub fn finish<const N: usize>(writers: [ArrayWriter; N]) -> Result<[MappedVec<u8>; N]> {
    let mut arrays = std::array::from_fn(|_| MappedVec::default());
    for (array, writer) in arrays.iter_mut().zip(writers) {
        *array = writer.finish()?;
    }
    Ok(arrays)
}

/// Fills the private folder of `lease`, which `clean` leaves alone however long that takes, and renames it to `path`.
pub fn write<T: Serialize + DeserializeOwned, const N: usize>(
    path: &Path,
    lease: &Lease,
    recorder: &WarningRecorder,
    make: impl FnOnce(&mut [ArrayWriter; N], &dyn Observer) -> Result<T>,
) -> Result<(T, [MappedVec<u8>; N])> {
    let folder = lease.work_folder()?;
    let file_of = |number: usize| folder.join(number.to_string());
    let mut writers = std::array::from_fn(|_| ArrayWriter::default());
    for (number, writer) in writers.iter_mut().enumerate() {
        *writer = ArrayWriter::create(&file_of(number))?;
    }
    let value = make(&mut writers, recorder)?;
    let (arrays, mut records) = (finish(writers)?, Vec::new());
    for (number, array) in arrays.iter().enumerate() {
        recorder.check_interrupted()?;
        let record = |file: File| {
            if array.len() >= SMALLEST_TRUSTED {
                let _saving = crate::shutdown::Saving::begin();
                file.sync_all()?;
            }
            Ok(ArrayRecord {
                bytes: array.len(),
                modified: file.metadata()?.modified()?,
                checksum: checksum(array),
            })
        };
        records.push(File::open(file_of(number)).and_then(record).writing(path)?);
    }
    write_entry(&folder.join(HEADER), &(recorder.take_warnings(), &value, records), None)?;
    // A process that did not see our lease may have stored the same, and others may have mapped that.
    if let Some((_, stored)) = read(path) {
        return Ok(stored);
    }
    _ = fs::remove_dir_all(path);
    path.parent().map(create_private_dir).transpose()?;
    fs::rename(&folder, path)
        .or_else(|cause| if path.exists() { Ok(()) } else { Err(cause) })
        .writing(path)?;
    Ok((value, arrays))
}

type Entry<T, const N: usize> = (Vec<String>, (T, [MappedVec<u8>; N]));

/// The entry's warnings, value and arrays. Nothing if it is missing or damaged, so that it is made again.
pub fn read<T: DeserializeOwned, const N: usize>(path: &Path) -> Option<Entry<T, N>> {
    let (warnings, value, records): (_, _, Vec<ArrayRecord>) = read_entry(&path.join(HEADER), None)?;
    let open = |(number, record): (usize, &ArrayRecord)| {
        let file = File::open(path.join(number.to_string())).ok()?;
        let (array, modified) = (MappedVec::map(&file).ok()?, file.metadata().ok()?.modified().ok()?);
        let is_untouched = record.bytes >= SMALLEST_TRUSTED && modified == record.modified;
        (array.len() == record.bytes && (is_untouched || checksum(&array) == record.checksum))
            .then_some(array)
    };
    let arrays: Vec<_> = records.iter().enumerate().map(open).collect::<Option<_>>()?;
    Some((warnings, (value, arrays.try_into().ok()?)))
}
