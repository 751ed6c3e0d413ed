//! Decides whether `pull` may replace the agent that is installed.

use std::path::Path;

use lazaret::{Agent, Config, Runtime, Task, review};
use lazaret_core::excerpt;

use crate::diagnostics::say;
use crate::output::shown;

/// Says how `new` is wider or older than the agent in `file`. That is an error if something is `refused_by`,
/// and otherwise a warning.
pub(super) fn may_replace(file: &Path, new: &Agent, refused_by: Option<&str>) -> bool {
    if !file.exists() {
        return true;
    }
    let concerns = concerns(file, new)
        .unwrap_or_else(|error| vec![format!("the two cannot be compared: {error}")]);
    if concerns.is_empty() {
        return true;
    }
    let (file, lines) = (shown(file), concerns.join("\n  "));
    match refused_by {
        None => say(format_args!(
            "warning: {file} is replaced with an agent that is wider or older:\n  {lines}"
        )),
        Some(rule) => say(format_args!(
            "error: {file} is left as it is, since {rule} refuses a wider or an older agent:\n  {lines}\n\
             To take it anyway, pull it to another file, review that, and move it here."
        )),
    }
    refused_by.is_none()
}

fn concerns(file: &Path, new: &Agent) -> Result<Vec<String>, lazaret::Error> {
    let old = Agent::load(file)?;
    let versions =
        old.manifest().zip(new.manifest()).map(|(old, new)| (&old.version, &new.version));
    let older = versions.filter(|(old, new)| precedence(new) < precedence(old));
    let older = older.map(|(old, new)| {
        format!("older: the new one has version {}, against {}", excerpt(new), excerpt(old))
    });
    let changes = review::diff(
        &Runtime::new(Config::default())?,
        &Task::new(old.clone()),
        &Task::new(new.clone()),
    )?;
    Ok(older
        .into_iter()
        .chain(changes.into_iter().filter(|it| it.is_wider).map(|it| it.message))
        .collect())
}

/// Orders versions by their numbers. A pre-release, such as `2.0-rc.1`, comes before its release.
fn precedence(version: &str) -> impl Ord {
    let numbers = |text: &str| {
        let mut all = Vec::from_iter(
            text.split(|it: char| !it.is_ascii_digit()).filter_map(|it| it.parse::<u64>().ok()),
        );
        while all.pop_if(|last| *last == 0).is_some() {}
        all
    };
    let version = version.split('+').next().unwrap_or_default();
    let start_of_label = version
        .match_indices('-')
        .map(|(at, _)| at)
        .find(|at| version[at + 1..].starts_with(char::is_alphabetic));
    let (release, label) = version.split_at(start_of_label.unwrap_or(version.len()));
    (
        numbers(release),
        label.is_empty(),
        label.replace(|it: char| !it.is_alphabetic(), ""),
        numbers(label),
    )
}

#[cfg(test)]
mod tests {
    use super::precedence;

    #[test]
    fn versions_are_ordered_by_number_and_not_by_letter() {
        let rising = [
            "0.9.9",
            "1.0.0-beta.2",
            "1.0.0-beta.10",
            "1.0.0-rc.1",
            "v1.0",
            "1.9",
            "1.10.0",
            "2026-03-01",
            "2026-11-01",
        ];
        assert!(rising.windows(2).all(|pair| precedence(pair[0]) < precedence(pair[1])));
        assert!(precedence("1.0") == precedence("1.0.0+build.7"));
    }
}
