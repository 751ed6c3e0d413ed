//! Pairs each label with the input that its `source` names.

use std::collections::{BTreeSet, HashMap};
use std::path::Path;

use anyhow::{bail, ensure};
use lazaret_core::text::excerpt;

use super::labels::Label;
use crate::args::RunArgs;
use crate::resume::mail_of;

pub(super) struct Cases {
    /// The labels of each input, by the input's source. Each has its attachment's name, if it is for one.
    by_input: HashMap<String, Vec<(Option<String>, Label)>>,
    pub(super) labels_without_file: Vec<String>,
    pub(super) files_without_label: Vec<String>,
    /// Every field that some label checks.
    pub(super) fields: BTreeSet<String>,
}

/// The inputs, by each name that a label may use for one.
struct Index {
    sources: Vec<String>,
    by_name: HashMap<String, BTreeSet<usize>>,
    /// A result file names each input as seen from wherever its batch was run.
    may_have_any_prefix: bool,
}

fn steps(path: &str) -> Vec<&str> {
    // A result file has an apostrophe before a name that could start a formula.
    let path = path
        .strip_prefix('\'')
        .filter(|rest| rest.starts_with(['=', '+', '-', '@']))
        .unwrap_or(path);
    path.split(['/', '\\']).filter(|step| !["", "."].contains(step)).collect()
}

impl Index {
    fn new(sources: Vec<String>, args: &RunArgs, may_have_any_prefix: bool) -> Self {
        let mut by_name = HashMap::<_, BTreeSet<_>>::new();
        let folder = |path: &Path| {
            if path.is_dir() { path } else { path.parent().unwrap_or(path) }
                .to_string_lossy()
                .into_owned()
        };
        let folders = BTreeSet::from_iter(args.paths.iter().map(|path| folder(path)));
        let folders = Vec::from_iter(folders.iter().map(|it| steps(it)));
        for (index, source) in sources.iter().enumerate() {
            let all = steps(source);
            let depths = folders
                .iter()
                .filter(|it| all.starts_with(it))
                .flat_map(|it| [it.len(), it.len().saturating_sub(1)]);
            for name in depths.chain([0]).map(|depth| all[depth..].join("/")) {
                by_name.entry(name.to_lowercase()).or_default().insert(index);
            }
        }
        Self { sources, by_name, may_have_any_prefix }
    }

    fn find(&self, name: &str) -> anyhow::Result<Option<&String>> {
        let all = steps(name);
        let mut names = (0..if self.may_have_any_prefix { all.len() } else { 1 })
            .map(|depth| all[depth..].join("/"));
        let Some((name, found)) =
            names.find_map(|name| Some((name.clone(), self.by_name.get(&name.to_lowercase())?)))
        else {
            return Ok(None);
        };
        let found = Vec::from_iter(found.iter().map(|index| &self.sources[*index]));
        let exact = Vec::from_iter(
            found.iter().copied().filter(|source| steps(source).ends_with(&steps(&name))),
        );
        match if exact.is_empty() { &found[..] } else { &exact } {
            [one, other, ..] => bail!(
                "the label for `{}` fits both `{}` and `{}`; give it the whole path",
                excerpt(&name),
                excerpt(one),
                excerpt(other)
            ),
            found => Ok(found.first().copied()),
        }
    }
}

impl Cases {
    pub(super) fn new(
        labels: Vec<Label>,
        sources: impl Iterator<Item = String>,
        args: &RunArgs,
        is_a_result_file: bool,
    ) -> anyhow::Result<Self> {
        let (mut seen, mut labels_without_file) = (BTreeSet::new(), Vec::new());
        let index = Index::new(
            sources.filter(|it| seen.insert(it.clone())).collect(),
            args,
            is_a_result_file,
        );
        let fields = labels
            .iter()
            .flat_map(|label| label.values.keys())
            .map(|place| place.field.clone())
            .collect();
        let mut by_input = HashMap::<_, Vec<(_, Label)>>::new();
        for label in labels {
            let mail = mail_of(&label.source);
            let found = match index.find(&label.source)? {
                None if args.each_attachment && mail != label.source => index
                    .find(mail)?
                    .map(|input| (input, Some(label.source[mail.len() + 1..].to_lowercase()))),
                found => found.map(|input| (input, None)),
            };
            let Some((input, attachment)) = found else {
                labels_without_file.push(label.source);
                continue;
            };
            let all = by_input.entry(input.clone()).or_default();
            if let Some((_, other)) = all.iter().find(|(name, _)| *name == attachment) {
                bail!(
                    "the labels for `{}` and `{}` are of the same file",
                    excerpt(&other.source),
                    excerpt(&label.source)
                );
            }
            all.push((attachment, label));
        }
        let example = |names: &[String]| {
            names.first().map_or("nothing".to_owned(), |it| format!("`{}`", excerpt(it)))
        };
        let is_for_attachments = labels_without_file.iter().all(|it| mail_of(it) != it);
        ensure!(
            !by_input.is_empty() || args.each_attachment || !is_for_attachments,
            "the labels are for attachments, so give --each-attachment"
        );
        ensure!(
            !by_input.is_empty(),
            "no label has a file: the first is for {}, and the first file is {}; a `source` is relative to the folder",
            example(&labels_without_file),
            example(&index.sources)
        );
        let files_without_label =
            index.sources.into_iter().filter(|it| !by_input.contains_key(it)).collect();
        Ok(Self { by_input, labels_without_file, files_without_label, fields })
    }

    pub(super) fn count(&self) -> usize {
        self.by_input.len()
    }

    pub(super) fn has(&self, source: &str) -> bool {
        self.by_input.contains_key(source)
    }

    pub(super) fn labels_of(&self, source: &str) -> &[(Option<String>, Label)] {
        self.by_input.get(source).map_or(&[], Vec::as_slice)
    }
}
