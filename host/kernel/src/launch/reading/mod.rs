//! Reads a file and everything inside it, each part in a sandbox of its own.
//!
//! A reader only extracts its file's parts. They are read after its sandbox is dropped, and the
//! host assembles the results, so no part can see or forge another's.

mod caveats;
mod entry;
mod reader;

use std::sync::Arc;

use lazaret_core::limits::MAX_NESTING;
use lazaret_core::{Answer, Code, Error, Failure, Limits, Outcome, json, schema};
use lazaret_engine::Reader;
use serde_json::{Value, json};
use tokio::sync::OnceCell;

use self::reader::Admitted;
use super::Kernel;
use crate::policy::{Document, Grant, OutputRules};
use crate::report::{declared_failure, host_failed, refused_output};
use crate::run::{Allowance, Tree, checked};
use crate::sandbox::{FilePart, GuestDocument, PartCollector};

pub(crate) struct Readers {
    kernel: Arc<Kernel>,
    general: Admitted,
    /// These are large, so each is loaded when a file first needs it.
    pdf: OnceCell<Admitted>,
    office: OnceCell<Admitted>,
}

/// The state for reading one document and its parts.
struct Reading<'a> {
    readers: &'a Readers,
    tree: &'a Arc<Tree>,
    limits: &'a Limits,
    collector: PartCollector,
}

/// A parsed document. `Whole` has no parts and is already checked. The host built `Assembled` from parts.
enum Text {
    Whole(Answer),
    Assembled(Value),
}

impl Readers {
    pub(crate) async fn new(kernel: &Arc<Kernel>, limits: &Limits) -> Result<Self, Error> {
        Ok(Self {
            kernel: kernel.clone(),
            general: Admitted::new(kernel, limits, Reader::General).await?,
            pdf: OnceCell::new(),
            office: OnceCell::new(),
        })
    }

    pub(crate) fn grant(&self) -> Arc<Grant> {
        self.general.grant.clone()
    }

    /// The answer of the `read` agent.
    pub(crate) async fn answer(
        &self,
        tree: &Arc<Tree>,
        document: Document,
        with_callers_schema: Option<&Arc<OutputRules>>,
    ) -> Outcome {
        // Reserve a twentieth of the remaining fuel and time for the schema check.
        let value = match self.read(tree, &document.name, document.bytes, 20).await? {
            Text::Whole(answer) if with_callers_schema.is_none() => return Ok(answer),
            Text::Whole(answer) => answer.into_output(),
            Text::Assembled(value) => value,
        };
        let rules = with_callers_schema.unwrap_or(&self.general.grant.output).clone();
        let (length, deadline) =
            (json::footprint(&value), tree.clock.instant(self.general.grant.limits.timeout.0));
        let is_quick = schema::is_quick(length, rules.contract.schemas());
        checked(is_quick, deadline, move |out_of_time| {
            let document = rules.contract.has_quotations().then(|| value.clone());
            rules.contract.accept(value, length, || Vec::from_iter(document), out_of_time)
        })
        .await?
        .map_err(refused_output)
    }

    /// Parses a file into the JSON that an agent which takes text receives.
    pub(crate) async fn text(
        &self,
        tree: &Arc<Tree>,
        name: &str,
        bytes: Vec<u8>,
    ) -> Result<Vec<u8>, Failure> {
        // Reserve for the agent a third of the fuel and time left after the body, whatever the
        // attachments use.
        let text = match self.read(tree, name, bytes, 3).await? {
            Text::Whole(answer) => serde_json::to_vec(answer.output()),
            Text::Assembled(value) => serde_json::to_vec(&value),
        };
        text.map_err(|_| host_failed())
    }

    pub(crate) fn needs_one_document(&self) -> Failure {
        self.failure("needs_one_document")
    }

    fn failure(&self, code: &str) -> Failure {
        declared_failure(self.general.sandbox.agent.manifest(), code.to_owned())
    }

    async fn read(
        &self,
        tree: &Arc<Tree>,
        name: &str,
        bytes: Vec<u8>,
        kept_back: u32,
    ) -> Result<Text, Failure> {
        let limits = &self.general.grant.limits;
        let mut reading =
            Reading { readers: self, tree, limits, collector: PartCollector::new(*limits) };
        let all = Allowance::all(limits);
        let (answer, parts) = reading
            .run_reader(
                &FilePart { name: Some(name.to_owned()), bytes, ..FilePart::default() },
                all,
            )
            .await?;
        if answer.output()["kind"] == "image" {
            return Err(self.failure("needs_ocr"));
        }
        if parts.is_empty() && answer.output()["attachments"] == json!([]) {
            caveats::add(tree, answer.output());
            return Ok(Text::Whole(answer));
        }
        let mut value = answer.into_output();
        if let Some(failure) =
            reading.attach(&mut value, parts, all.leaving(all.portion(tree, kept_back), 1), 1).await
        {
            return Err(failure);
        }
        caveats::add(tree, &value);
        Ok(Text::Assembled(value))
    }
}

impl Reading<'_> {
    /// Runs a reader on one file. Returns its answer and the parts that it extracted.
    async fn run_reader(
        &mut self,
        file: &FilePart,
        share: Allowance,
    ) -> Result<(Answer, Vec<FilePart>), Failure> {
        let Self { readers, tree, limits, .. } = *self;
        let request = json!({
            "content_type": file.content_type, "charset": file.charset, "max_expanded": self.collector.room(),
            "max_nesting": self.max_nesting(), "max_pages": limits.pages.0, "max_cells": limits.cells.0,
        });
        let (request, handed) = (
            request.to_string(),
            [GuestDocument { name: file.name.as_deref().unwrap_or_default(), bytes: &file.bytes }],
        );

        let mut outcome =
            readers.general.run(tree, share, &request, &handed, &mut self.collector).await;
        let specialist = match outcome.as_ref().map_err(|failure| failure.code.as_str()) {
            Err("for_pdf_reader") => Some((&readers.pdf, Reader::Pdf)),
            Err("for_office_reader") => Some((&readers.office, Reader::Office)),
            _ => None,
        };
        if let Some((cell, which)) = specialist {
            let loaded =
                tree.clock
                    .stopped_for(cell.get_or_try_init(|| {
                        Admitted::new(&readers.kernel, &tree.job.limits, which)
                    }))
                    .await;
            let sandbox =
                loaded.map_err(|error| Failure::new(Code::HostFailed, error.to_string()))?;
            outcome = sandbox.run(tree, share, &request, &handed, &mut self.collector).await;
        }
        let parts = std::mem::take(&mut self.collector.parts);
        outcome.map(|answer| (answer, parts)).map_err(|failure| self.with_limit_named(failure))
    }

    /// Reads `parts`, and lists them in `document` in place of whatever its reader listed.
    ///
    /// Half of `share` is reserved for the parts in equal portions, and the rest is first come, first served.
    /// So one part can be expensive, but one that loops forever cannot starve the others.
    ///
    /// Returns a failure only if the document has no text of its own and none of its parts could be read.
    async fn attach(
        &mut self,
        document: &mut Value,
        parts: Vec<FilePart>,
        share: Allowance,
        depth: u64,
    ) -> Option<Failure> {
        let count = u32::try_from(parts.len()).unwrap_or(u32::MAX);
        let promised = share.portion(self.tree, count.saturating_mul(2).max(1));
        let (mut entries, mut failures) = (Vec::new(), Vec::new());
        for (still_to_come, mut part) in (0..count).rev().zip(parts) {
            let (content, failure) =
                Box::pin(self.part(&mut part, share.leaving(promised, still_to_come), depth)).await;
            // A picture is still listed in the output, so it does not count as a failure here.
            failures.push(failure.clone().filter(|_| content.get("image").is_none()));
            entries.push(entry::of(part, content, failure));
        }
        document["attachments"] = entries.into();
        let is_only_parts = document["kind"] != "mail" && document["text"] == "";
        failures
            .into_iter()
            .collect::<Option<Vec<_>>>()?
            .into_iter()
            .next()
            .filter(|_| is_only_parts)
    }

    /// Reads one part. Returns its content, and the failure if it could not be read.
    async fn part(
        &mut self,
        part: &mut FilePart,
        share: Allowance,
        depth: u64,
    ) -> (Value, Option<Failure>) {
        let read = match part.failure.take() {
            Some(failure) => Err(failure),
            None if depth > self.max_nesting() => Err(self.too_deep()),
            None => self.run_reader(part, share).await,
        };
        part.bytes = Vec::new();
        let counted = read.and_then(|(answer, parts)| {
            self.collector
                .expand(json::footprint(answer.output()) as u64)
                .map(|()| (answer.into_output(), parts))
        });
        match counted {
            Err(failure) => (entry::nothing(), Some(entry::reword_for_part(failure))),
            Ok((mut content, parts)) => {
                let failure = self.attach(&mut content, parts, share, depth + 1).await;
                let is_picture = content["kind"] == "image";
                (content, failure.or_else(|| is_picture.then(|| self.readers.failure("needs_ocr"))))
            }
        }
    }

    fn max_nesting(&self) -> u64 {
        self.limits.nesting.0.min(MAX_NESTING)
    }

    fn too_deep(&self) -> Failure {
        let message = format!(
            "the input is nested more than {} deep; raise `nesting` under [limits]",
            self.max_nesting()
        );
        Failure::new(Code::LimitExceeded, message)
    }

    /// Replaces a reader's limit code with a failure that states the limit and how to raise it.
    fn with_limit_named(&self, failure: Failure) -> Failure {
        let too_many = |limit, key| {
            Failure::new(
                Code::LimitExceeded,
                format!("the file has more than {limit} {key}; raise `{key}` under [limits]"),
            )
        };
        match failure.code.as_str() {
            "too_deep" => self.too_deep(),
            "too_large_expanded" => self.collector.too_expanded(),
            "too_many_pages" => too_many(self.limits.pages, "pages"),
            "too_many_cells" => too_many(self.limits.cells, "cells"),
            _ => failure,
        }
    }
}
