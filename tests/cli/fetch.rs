//! `data fetch`, against a server on the loopback address.

use std::io::{Cursor, Read, Write};

use zip::{ZipWriter, write::SimpleFileOptions};

use crate::{
    project::{Project, fields},
    server::{Reply, serve},
};

/// That of "abc", from FIPS 180.
const SHA256: &str = "ba7816bf8f01cfea414140de5dae2223b00361a396177a9cb410ff61f20015ad";

fn archive(name: &str) -> Vec<u8> {
    let mut zip = ZipWriter::new(Cursor::new(Vec::new()));
    zip.start_file(name, SimpleFileOptions::default()).unwrap();
    zip.write_all(b"abc").unwrap();
    zip.finish().unwrap().into_inner()
}

fn answer(path: &str) -> Reply {
    match path {
        "/plain" => ("200 OK", b"abc".to_vec(), 0),
        "/moved" => ("302 Found\r\nLocation: /plain", Vec::new(), 0),
        "/short" => ("200 OK", b"ab".to_vec(), 1),
        "/zip" => ("200 OK", archive("inner/note.txt"), 0),
        "/climbing" => ("200 OK", archive("../../note.txt"), 0),
        _ => ("404 Not Found", Vec::new(), 0),
    }
}

fn card(downloads: &[&str]) -> Project {
    let (project, address) = (Project::new(), serve(answer));
    let downloads: Vec<_> =
        downloads.iter().map(|download| format!("{{ url = '{address}{download} }}")).collect();
    project
        .write("card.toml", format!("extends = 'small.toml'\ncard.downloads = [{}]", downloads.join(", ")));
    project
}

#[test]
fn downloads_are_checked_unpacked_and_fetched_once() {
    let checked = format!("/moved', to = 'set/a.txt', sha256 = '{SHA256}'");
    let project =
        card(&[&checked, "/zip', to = 'set/all', then = 'unzip'", "/plain', to = 'b.gz', then = 'gzip'"]);
    for fetched in ["true | true | true", "false | false | false"] {
        assert_eq!(
            fields(project.clinlab("data fetch card.toml").json()["files"].as_array().unwrap(), "fetched"),
            fetched
        );
    }
    let mut unzipped = String::new();
    flate2::read::GzDecoder::new(std::fs::File::open(project.path("data/b.gz")).unwrap())
        .read_to_string(&mut unzipped)
        .unwrap();
    assert_eq!(
        [project.read("data/set/a.txt"), project.read("data/set/all/inner/note.txt"), unzipped],
        ["abc"; 3]
    );
}

#[test]
fn a_failed_download_leaves_nothing() {
    let faults = [
        ("/absent', to = 'a'", 1, "404"),
        ("/short', to = 'a'", 1, "cannot fetch"),
        ("/plain', to = 'a', sha256 = '00'", 1, SHA256),
        ("/plain', to = 'a', then = 'unzip'", 1, "cannot fetch"),
        ("/climbing', to = 'a', then = 'unzip'", 1, "cannot fetch"),
        ("/plain', to = '../a'", 2, "not below the data folder"),
    ];
    for (download, status, phrase) in faults {
        let project = card(&[download]);
        project.clinlab("data fetch card.toml --output got").says(status, &[phrase]);
        assert_eq!(project.path("got").read_dir().into_iter().flatten().count(), 0);
        assert!(!project.path("note.txt").exists() && !project.path("a").exists());
    }
}

#[test]
fn missing_data_is_fetched_before_slurm_is_asked_for_anything() {
    let project = card(&["/plain', to = 'fetched.jsonl'"]);
    let run = "run card.toml --set data.train=data/fetched.jsonl";
    project.clinlab(run).says(2, &["see `clinlab data fetch`"]);
    let submitted = project.command(&format!("{run} --launcher slurm")).env("PATH", "").output().unwrap();
    assert!(String::from_utf8(submitted.stderr).unwrap().contains("cannot run scontrol"));
    assert_eq!(project.read("data/fetched.jsonl"), "abc");
}
