//! Reads a file and everything inside it, each part in a sandbox of its own.
//!
//! A reader only extracts its file's parts. They are read after its sandbox is dropped, and the
//! host assembles the results, so no part can see or forge another's.

mod entry;
mod gaps;
mod pixels;
mod reader;
mod scanned;

use std::sync::Arc;

use lazaret_core::limits::MAX_NESTING;
use lazaret_core::{Answer, Code, Error, Failure, Limits, Outcome, json, schema};
use lazaret_engine::Reader;
use serde_json::{Value, json};
use tokio::sync::OnceCell;

pub(super) use self::entry::is_logo;
pub(super) use self::gaps::has_pictures;
use self::reader::Admitted;
use super::Kernel;
use crate::policy::{Document, Grant, OcrMode, OutputRules};
use crate::report::{declared_failure, host_failed, refused_output};
use crate::run::{Allowance, HeldPicture, Tree, checked};
use crate::sandbox::{FilePart, GuestDocument, PartCollector};

pub(crate) struct Readers {
    kernel: Arc<Kernel>,
    general: Admitted,
    /// These are large, so each is loaded when a file first needs it.
    specialists: [OnceCell<Admitted>; Reader::COUNT],
}

/// The state for reading one document and its parts.
struct Reading<'a> {
    readers: &'a Readers,
    tree: &'a Arc<Tree>,
    limits: &'a Limits,
    collector: PartCollector,
    /// Whether a model could be shown pictures, and the document has room for more.
    wants_pictures: bool,
    pictures: Vec<HeldPicture>,
    /// A fault of the OCR models. It fails the whole input, so that the operator notices it.
    fault: Option<Failure>,
}

/// A parsed document. `Whole` has no parts or scans, and is already checked. The host built `Assembled`.
enum Text {
    Whole(Answer),
    Assembled(Value),
}

impl Readers {
    pub(crate) async fn new(kernel: &Arc<Kernel>, limits: &Limits) -> Result<Self, Error> {
        Ok(Self {
            kernel: kernel.clone(),
            general: Admitted::new(kernel, limits, Reader::General).await?,
            specialists: Default::default(),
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
        let mut reading = Reading::new(self, tree, false);
        let value = match reading.document(&document.name, document.bytes, 20).await? {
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

    /// Parses a file into the JSON that an agent which takes text receives, and the pictures that it lists.
    pub(crate) async fn text(
        &self,
        tree: &Arc<Tree>,
        name: &str,
        bytes: Vec<u8>,
        wants_pictures: bool,
    ) -> Result<(Vec<u8>, Vec<HeldPicture>), Failure> {
        let mut reading = Reading::new(self, tree, wants_pictures);
        // Reserve for the agent a third of the fuel and time left after the body, whatever the
        // attachments use.
        let text = match reading.document(name, bytes, 3).await? {
            Text::Whole(answer) => serde_json::to_vec(answer.output()),
            Text::Assembled(value) => serde_json::to_vec(&value),
        };
        Ok((text.map_err(|_| host_failed())?, reading.pictures))
    }

    pub(crate) fn needs_one_document(&self) -> Failure {
        self.failure("needs_one_document")
    }

    fn failure(&self, code: &str) -> Failure {
        declared_failure(self.general.sandbox.agent.manifest(), code.to_owned())
    }

    async fn admitted(&self, tree: &Tree, which: Reader) -> Result<&Admitted, Failure> {
        if matches!(which, Reader::General) {
            return Ok(&self.general);
        }
        let admit = || Admitted::new(&self.kernel, &tree.job.limits, which);
        let loading = self.specialists[which as usize].get_or_try_init(admit);
        tree.clock
            .stopped_for(Box::pin(loading))
            .await
            .map_err(|error| Failure::new(Code::HostFailed, error.to_string()))
    }
}

impl<'a> Reading<'a> {
    fn new(readers: &'a Readers, tree: &'a Arc<Tree>, wants_pictures: bool) -> Self {
        let limits = &readers.general.grant.limits;
        let collector = PartCollector::new(*limits);
        Self { readers, tree, limits, collector, wants_pictures, pictures: Vec::new(), fault: None }
    }

    /// Reads the input's file. One `kept_back`th of the fuel and time that its body leaves is not used.
    async fn document(
        &mut self,
        name: &str,
        bytes: Vec<u8>,
        kept_back: u32,
    ) -> Result<Text, Failure> {
        let (tree, all) = (self.tree, Allowance::all(self.limits));
        let mut file = FilePart { name: Some(name.to_owned()), bytes, ..FilePart::default() };
        let (answer, parts) = self.run_reader(&file, all).await?;
        let output = answer.output();
        let has_scans = output["kind"] == "image" || output.get("pages").is_some();
        if parts.is_empty()
            && !has_scans
            && output["attachments"] == json!([])
            && output.get("pictures").is_none()
        {
            gaps::report(tree, output, &mut [])?;
            return Ok(Text::Whole(answer));
        }
        let (mut value, share) =
            (answer.into_output(), all.leaving(all.portion(tree, kept_back), 1));
        let failure = Box::pin(self.complete(&mut file, &mut value, parts, share, 0)).await;
        self.fault.take().map_or(Ok(()), Err)?;
        if let Some(failure) = failure {
            if !gaps::has_pictures(&value) {
                return Err(failure);
            }
            // The pictures are all that there is, so a model must not be asked without them.
            self.pictures.iter_mut().for_each(|held| held.if_left_out = Some(failure.clone()));
        }
        gaps::report(tree, &value, &mut self.pictures)?;
        Ok(Text::Assembled(value))
    }

    async fn run(
        &mut self,
        which: Reader,
        request: &str,
        file: &FilePart,
        share: Allowance,
    ) -> Outcome {
        let handed =
            [GuestDocument { name: file.name.as_deref().unwrap_or_default(), bytes: &file.bytes }];
        let reader = self.readers.admitted(self.tree, which).await?;
        let outcome = reader.run(self.tree, share, request, &handed, &mut self.collector).await;
        outcome.map_err(|failure| self.with_limit_named(failure))
    }

    /// Runs a reader on one file. Returns its answer and the parts that it extracted.
    async fn run_reader(
        &mut self,
        file: &FilePart,
        share: Allowance,
    ) -> Result<(Answer, Vec<FilePart>), Failure> {
        let request = json!({
            "content_type": file.content_type, "charset": file.charset, "max_expanded": self.collector.room(),
            "max_nesting": self.max_nesting(), "max_pages": self.limits.pages.0, "max_cells": self.limits.cells.0,
            "is_all_scans": self.tree.policy().ocr == OcrMode::Always,
        });
        let request = request.to_string();
        let mut outcome = self.run(Reader::General, &request, file, share).await;
        let specialist = match outcome.as_ref().map_err(|failure| failure.code.as_str()) {
            Err("for_pdf_reader") => Some(Reader::Pdf),
            Err("for_office_reader") => Some(Reader::Office),
            Err("for_doc_reader") => Some(Reader::Doc),
            _ => None,
        };
        if let Some(which) = specialist {
            outcome = self.run(which, &request, file, share).await;
        }
        let parts = std::mem::take(&mut self.collector.parts);
        outcome.map(|answer| (answer, parts))
    }

    /// Adds a file's parts and the text of its scans to `content`, which is its reader's answer.
    ///
    /// Returns a failure only if that gives no text at all.
    async fn complete(
        &mut self,
        file: &mut FilePart,
        content: &mut Value,
        parts: Vec<FilePart>,
        share: Allowance,
        depth: u64,
    ) -> Option<Failure> {
        // Only the host lists pictures.
        content.as_object_mut()?.remove("pictures");
        // Half is left for the parts, so that a long scan does not cost an e-invoice its XML.
        let for_scans =
            if parts.is_empty() { share } else { share.leaving(share.portion(self.tree, 2), 1) };
        let unread_scan = Box::pin(self.read_scans(file, content, for_scans)).await;
        file.bytes = Vec::new();
        let has_parts = !parts.is_empty();
        let unread_parts = self.attach(content, parts, share, depth + 1).await;
        if content["text"] != ""
            || content["kind"] == "mail"
            || (has_parts && unread_parts.is_none())
        {
            return None;
        }
        let is_damaged = entry::items(content, "warnings").any(|it| it["code"] == "damaged");
        let damaged =
            (is_damaged && unread_scan.is_some()).then(|| self.readers.failure("corrupt"));
        Some(
            damaged
                .or(unread_scan)
                .or(unread_parts)
                .unwrap_or_else(|| self.readers.failure("empty")),
        )
    }

    /// Reads `parts`, and lists them in `document` in place of whatever its reader listed.
    ///
    /// Half of `share` is reserved for the parts in equal portions, and the rest is first come, first served.
    /// So one part can be expensive, but one that loops forever cannot starve the others.
    ///
    /// Returns the first part's failure if none of them could be read.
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
            // An archive of pictures still has its listing.
            let is_listed = document["kind"] == "archive" && content.get("image").is_some();
            failures.push(failure.clone().filter(|_| !is_listed));
            entries.push(entry::of(part, content, failure));
        }
        document["attachments"] = entries.into();
        failures.into_iter().collect::<Option<Vec<_>>>()?.into_iter().next()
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
        let counted = read.and_then(|(answer, parts)| {
            self.collector
                .expand(json::footprint(answer.output()) as u64)
                .map(|()| (answer.into_output(), parts))
        });
        match counted {
            Err(failure) => (entry::nothing(), Some(entry::reword_for_part(failure))),
            Ok((mut content, parts)) => {
                let failure = self.complete(part, &mut content, parts, share, depth).await;
                (content, failure)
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
            "too_many_pixels" => scanned::too_many_pixels(),
            "too_many_cells" => too_many(self.limits.cells, "cells"),
            _ => failure,
        }
    }
}
