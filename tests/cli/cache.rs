//! What runs share.

use std::{collections::BTreeMap, fs, path::PathBuf, time::SystemTime};

use walkdir::WalkDir;

use crate::project::Project;

const RUN: &str = "small.toml --set embedding.type=word2vec --set embedding.seed=0 --set train.epochs=1";

fn entries(project: &Project) -> BTreeMap<PathBuf, SystemTime> {
    let files = WalkDir::new(project.path("runs/.cache")).min_depth(2).into_iter().flatten();
    files
        .filter(|file| file.file_type().is_file())
        .map(|file| (file.path().into(), file.metadata().unwrap().modified().unwrap()))
        .collect()
}

#[test]
fn concurrent_runs_share_one_entry_of_each_kind_and_later_ones_write_none() {
    let project = Project::new();
    let children: Vec<_> =
        (0..4).map(|seed| project.command(&format!("run {RUN} --seed {seed}")).spawn().unwrap()).collect();
    for child in children {
        assert!(child.wait_with_output().unwrap().status.success());
    }
    let shared = entries(&project);
    let all = WalkDir::new(project.path("runs/.cache")).min_depth(2).max_depth(2).sort_by_file_name();
    let kinds: Vec<_> = all
        .into_iter()
        .flatten()
        .map(|it| it.path().parent().unwrap().file_name().unwrap().to_owned())
        .collect();
    assert_eq!(kinds, ["duplicates", "examples", "splits", "tokens", "vectors", "vocabulary"]);
    project.run(&format!("{RUN} --seed 9 --set encoder.filters=4"));
    assert_eq!(entries(&project), shared);
}

#[test]
fn a_damaged_entry_is_made_again_and_an_edited_file_is_read_again() {
    let project = Project::new();
    let (first, _) = project.run(RUN);
    for path in entries(&project).keys() {
        let mut bytes = fs::read(path).unwrap();
        let middle = bytes.len() / 2;
        // An array with nothing in it can only be damaged by growing.
        match bytes.get_mut(middle) {
            Some(byte) => *byte ^= 1,
            None => bytes.push(0),
        }
        fs::write(path, bytes).unwrap();
    }
    assert_eq!(project.run(&format!("{RUN} --force")).0["metrics"], first["metrics"]);

    project.write("data/train.jsonl", project.read("data/train.jsonl").replace("SYN00", "SYN77"));
    assert!(project.clinlab("data inspect small.toml").stdout.contains("SYN77"));
}

#[test]
fn a_cached_reading_repeats_its_warnings() {
    let project = Project::new();
    for name in ["a.txt", "b.pdf"].iter() {
        project.write(format!("more/{name}"), "text");
    }
    for _ in 0..2 {
        project.clinlab("data inspect small.toml --set data.unlabelled=more").says(0, &["b.pdf"]);
    }
}

#[test]
fn seeds_and_lengths_of_a_pretraining_share_its_tokens() {
    let project = Project::new();
    project.write("pretrain.toml", crate::project::PRETRAIN);
    let count = |kind: &str| fs::read_dir(project.path("runs/.cache").join(kind)).unwrap().count();
    for flags in ["", "--seed 1", "--set task.length=40"] {
        project.run(&format!("pretrain.toml --set train.steps=1 {flags}"));
    }
    // One for the training notes, and one for those that choose the epoch, whose pairs no seed bears on.
    assert_eq!([count("splits"), count("sentences"), count("passages")], [1, 2, 5]);
}

#[test]
fn a_corpus_too_large_for_memory_comes_back_whole_and_damage_to_it_is_noticed() {
    let project = Project::new();
    let text = |note: usize| {
        format!(
            "Note {note}, é. {}",
            crate::project::filler(note, 50).repeat(if note < 40 { 4000 } else { 1 })
        )
    };
    project.write_splits(
        "data",
        [50, 2, 2],
        |note| serde_json::json!({ "text": text(note), "labels": ["a"] }),
    );
    assert!(project.path("data/train.jsonl").metadata().unwrap().len() > 33 << 20);
    let exported = |folder: &str| {
        project.clinlab(&format!("data export small.toml --output {folder}")).says(0, &[]);
        project.rows(format!("{folder}/train.jsonl"))
    };
    let first = exported("first");
    assert!(first.len() == 50 && first.iter().enumerate().all(|(note, row)| row["text"] == text(note)));

    let largest = entries(&project).into_keys().max_by_key(|path| path.metadata().unwrap().len()).unwrap();
    let mut bytes = fs::read(&largest).unwrap();
    bytes[1 << 20] = 0xff;
    fs::write(largest, bytes).unwrap();
    assert!(exported("second") == first);
}
