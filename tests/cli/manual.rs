//! The manual's links lead somewhere, and its contents list every page.

use std::{
    collections::BTreeSet,
    fs,
    path::{Path, PathBuf},
};

use pulldown_cmark::{Event, Options, Parser, Tag, TagEnd};
use walkdir::WalkDir;

fn root() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).canonicalize().unwrap()
}

fn pages() -> BTreeSet<PathBuf> {
    let files = WalkDir::new(root().join("docs")).into_iter().flatten().map(|entry| entry.into_path());
    files.filter(|path| path.extension().is_some_and(|extension| extension == "md")).collect()
}

#[derive(Default)]
struct Page {
    /// Those to other files of the repository, or to this one.
    links: Vec<String>,
    anchors: BTreeSet<String>,
}

/// The anchor that GitHub and mdBook give a heading.
fn anchor(heading: &str) -> String {
    let kept = heading.chars().filter(|&letter| letter.is_alphanumeric() || " -_".contains(letter));
    kept.collect::<String>().to_lowercase().replace(' ', "-")
}

fn parse(path: &Path) -> Page {
    let (mut page, mut heading) = (Page::default(), String::new());
    for event in Parser::new_ext(&fs::read_to_string(path).unwrap(), Options::ENABLE_TABLES) {
        match event {
            Event::Start(Tag::Link { dest_url, .. } | Tag::Image { dest_url, .. })
                if !dest_url.contains("://") =>
            {
                page.links.push(dest_url.to_string());
            }
            Event::Start(Tag::Heading { .. }) => heading.clear(),
            Event::Text(text) | Event::Code(text) => heading += &text,
            Event::End(TagEnd::Heading(_)) => _ = page.anchors.insert(anchor(&heading)),
            Event::Html(line) if line.starts_with("<!-- ") && line.ends_with(" -->\n") => {}
            Event::Html(html) | Event::InlineHtml(html) => panic!("{} would not show {html}", path.display()),
            _ => {}
        }
    }
    page
}

#[test]
fn every_link_leads_to_a_file_and_a_heading() {
    let (book, mut broken) = (root().join("docs"), Vec::new());
    for path in pages().into_iter().chain(["README.md", "CHANGELOG.md"].map(|name| root().join(name))) {
        for link in parse(&path).links {
            let (file, anchor) = link.split_once('#').unwrap_or((&link, ""));
            let target = if file.is_empty() { path.clone() } else { path.with_file_name(file) };
            // The book holds nothing from outside its folder.
            let is_sound = target.canonicalize().is_ok_and(|target| {
                (target.starts_with(&book) || !path.starts_with(&book))
                    && (anchor.is_empty() || parse(&target).anchors.contains(anchor))
            });
            if !is_sound {
                broken.push(format!("{}: {link}", path.display()));
            }
        }
    }
    assert!(broken.is_empty(), "{broken:#?}");
}

#[test]
fn the_contents_list_every_page() {
    let contents = root().join("docs/SUMMARY.md");
    let listed = parse(&contents).links.into_iter().map(|link| contents.with_file_name(link));
    assert_eq!(listed.chain([contents.clone()]).collect::<BTreeSet<_>>(), pages());
}
