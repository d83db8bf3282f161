//! What runs share.

use std::{collections::BTreeMap, fs, path::PathBuf, time::SystemTime};

use walkdir::WalkDir;

use crate::project::Project;

const RUN: &str = "small.toml --set embedding.type=word2vec --set train.epochs=1";

fn entries(project: &Project) -> BTreeMap<PathBuf, SystemTime> {
    let files = WalkDir::new(project.path("runs/.cache")).min_depth(2).into_iter().flatten();
    files.map(|file| (file.path().into(), file.metadata().unwrap().modified().unwrap())).collect()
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
    let kinds: Vec<_> = shared.keys().map(|path| path.parent().unwrap().file_name().unwrap()).collect();
    assert_eq!(kinds, ["duplicates", "examples", "tokens", "vectors", "vocabulary"]);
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
        bytes[middle] ^= 1;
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
