//! Each link in the docs leads to a file and a heading that exist.

use std::path::{Path, PathBuf};

use crate::support::repository;

/// The page without its blocks of code.
fn prose(page: &Path) -> String {
    std::fs::read_to_string(page).unwrap().split("```").step_by(2).collect()
}

/// As GitHub makes it.
fn anchor(heading: &str) -> String {
    let kept = heading.trim().chars().filter(|it| it.is_alphanumeric() || " -_".contains(*it));
    kept.collect::<String>().to_lowercase().replace(' ', "-")
}

fn is_broken(page: &Path, link: &str) -> bool {
    let (file, wanted) = link.split_once('#').unwrap_or((link, ""));
    let target = if file.is_empty() { page.to_owned() } else { page.with_file_name(file) };
    let has_heading = || {
        let is_it =
            |line: &str| line.starts_with('#') && anchor(line.trim_start_matches('#')) == wanted;
        prose(&target).lines().any(is_it)
    };
    !(target.exists() && (wanted.is_empty() || has_heading()))
}

#[test]
fn no_link_is_broken() {
    let folders = ["", "docs", "docs/tutorials", "docs/guides", "docs/reference"];
    let files = folders.into_iter().flat_map(|it| repository().join(it).read_dir().unwrap());
    let is_page = |file: &PathBuf| file.extension().is_some_and(|it| it == "md");
    let (mut checked, mut broken) = (0, Vec::new());
    for page in files.map(|it| it.unwrap().path()).filter(is_page) {
        for link in prose(&page).split("](").skip(1).filter_map(|rest| rest.split(')').next()) {
            checked += 1;
            if !link.starts_with("https://") && is_broken(&page, link) {
                broken.push(format!("{}: {link}", page.display()));
            }
        }
    }
    assert!(checked > 100 && broken.is_empty(), "{broken:#?}");
}
