//! A newcomer can find each page, and follow each link.

use std::collections::BTreeMap;
use std::path::Path;

use super::page::{Page, found};
use crate::deployment::tools::in_checkout;

const GROUPS: [&str; 4] = ["Getting started", "Guides", "Reference", "Internals"];
const MOST_WORDS_BEFORE_AN_EXAMPLE: usize = 60;
/// The tests that follow a guide, each of which names its page.
const FOLLOWERS: [&str; 2] = [include_str!("guides.rs"), include_str!("../presets/own_api.rs")];

/// The README's tables of pages, by their headings.
fn groups() -> Vec<(String, Vec<String>)> {
    let readme = Page::read("README.md").prose;
    let tables = readme.split_once("\n## Manual\n").unwrap().1.trim().split("\n\n");
    let pages = |table| found(r"(?m)^\| \[.+?\]\((.+?)\)", table).into_iter().map(str::to_owned).collect();
    tables.map(|table| (found(r"^\| (.+?) \|", table)[0].to_owned(), pages(table))).collect()
}

#[test]
fn the_readme_lists_each_page_in_one_group() {
    let (names, pages): (Vec<_>, Vec<_>) = groups().into_iter().unzip();
    let mut listed = pages.concat();
    let mut all = Vec::from_iter(Page::all().into_iter().map(|page| page.path).filter(|path| path != "README.md"));
    listed.sort();
    all.sort();

    assert_eq!(names, GROUPS);
    assert_eq!(listed, all);
}

#[test]
fn each_guide_opens_with_an_example_and_has_a_test() {
    let (_, guides) = groups().into_iter().find(|(name, _)| name == "Guides").unwrap();
    assert!(!guides.is_empty());
    for Page { path, prose, blocks } in guides.iter().map(|path| Page::read(path)) {
        let opening = &prose[..blocks.first().map_or(prose.len(), |block| block.place)];
        let is_short = opening.split_whitespace().count() <= MOST_WORDS_BEFORE_AN_EXAMPLE;
        assert!(is_short && !opening.contains("\n## "), "{path} does not open with an example");
        assert!(FOLLOWERS.iter().any(|tests| tests.contains(&format!("\"{path}\""))), "no test follows {path}");
    }
}

#[test]
fn each_link_leads_to_a_file_and_to_a_heading_in_it() {
    let pages = Page::all();
    let anchors =
        BTreeMap::from_iter(pages.iter().map(|page| (in_checkout(&page.path).canonicalize().unwrap(), page.anchors())));
    let (mut count, mut broken) = (0, Vec::new());
    for page in &pages {
        let links = found(r#"(?:\]\(|src=")([^)"\s]+)"#, &page.prose);
        for link in links.into_iter().filter(|link| !link.contains("://")) {
            let (file, anchor) = link.split_once('#').unwrap_or((link, ""));
            let own = Path::new(&page.path);
            let target = if file.is_empty() { own.to_owned() } else { own.with_file_name(file) };
            let resolves = in_checkout("").join(target).canonicalize().is_ok_and(|target| {
                anchor.is_empty() || anchors.get(&target).is_some_and(|all| all.iter().any(|it| it == anchor))
            });
            broken.extend((!resolves).then(|| format!("{}: {link}", page.path)));
            count += 1;
        }
    }
    assert!(count > 300 && broken.is_empty(), "of {count} links: {broken:#?}");
}
