//! A document's pictures, which the host keeps so that an agent can show them to a model.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use lazaret_core::manifest::Content;
use lazaret_core::{Caveat, Failure, Size};
use lazaret_engine::Sha;

use super::Run;

/// The limits on one document's pictures, and on one request's. Every provider takes this much.
const MAX_PICTURES: usize = 20;
const MAX_BYTES: Size = Size::mib(20);

/// A JPEG file that the host made from pixels.
#[derive(Debug, Clone)]
pub struct Picture {
    /// A digest, so that it is the same when a run is resumed.
    pub(crate) id: Arc<str>,
    pub jpeg: Arc<[u8]>,
}

pub(crate) struct HeldPicture {
    pub(crate) picture: Picture,
    /// Whether OCR gave no text for it.
    pub(crate) is_unread: bool,
    /// How a run that asks a model without this picture ends, if it may not do that.
    pub(crate) if_left_out: Option<Failure>,
    was_sent: AtomicBool,
}

impl Picture {
    pub(crate) fn new(jpeg: Vec<u8>) -> Self {
        Self { id: Sha::of(&[&jpeg]).to_string().into(), jpeg: jpeg.into() }
    }

    /// Whether one document, or one request, can hold all of these.
    pub(crate) fn fit<'a>(pictures: impl IntoIterator<Item = &'a Self>) -> bool {
        let (count, bytes) = pictures
            .into_iter()
            .fold((0, 0), |(count, bytes), it| (count + 1, bytes + it.jpeg.len()));
        count <= MAX_PICTURES && bytes <= MAX_BYTES.bytes()
    }
}

impl HeldPicture {
    pub(crate) fn new(picture: Picture, is_unread: bool) -> Self {
        Self { picture, is_unread, if_left_out: None, was_sent: false.into() }
    }
}

impl Run {
    /// Finds a picture among the run's documents, and taints the run as that document's text does.
    pub(crate) fn open_picture(&self, id: &str) -> Option<Picture> {
        let documents = self.state().documents.clone();
        documents.iter().find_map(|document| {
            let held = document.pictures.iter().find(|held| *held.picture.id == *id)?;
            self.mark_read(&document.provenance);
            Some(held.picture.clone())
        })
    }

    /// Must pass before a model is called. `shown` has the ids of the pictures that this run has sent or
    /// is about to. Without this check a model would be asked about a scan that it cannot see.
    pub(crate) fn check_pictures_shown(&self, shown: &BTreeSet<Arc<str>>) -> Result<(), Failure> {
        if self.grant.definition.content() != Content::Text {
            return Ok(());
        }
        let state = self.state();
        let all = state.documents.iter().flat_map(|document| &document.pictures);
        all.filter(|held| !shown.contains(&held.picture.id))
            .find_map(|held| held.if_left_out.clone())
            .map_or(Ok(()), Err)
    }

    pub(crate) fn mark_pictures_sent(&self, sent: &BTreeSet<Arc<str>>) {
        let state = self.state();
        let all = state.documents.iter().flat_map(|document| &document.pictures);
        all.filter(|held| sent.contains(&held.picture.id))
            .for_each(|held| held.was_sent.store(true, Ordering::Relaxed));
    }

    /// Returns a caveat if the root answered although a picture was neither read nor shown to a model.
    pub(crate) fn unseen_pictures(&self) -> Option<Caveat> {
        let state = self.state();
        let all = state.documents.iter().flat_map(|document| &document.pictures);
        let count =
            all.filter(|held| held.is_unread && !held.was_sent.load(Ordering::Relaxed)).count();
        let pictures = if count == 1 { "picture was" } else { "pictures were" };
        let message = format!("{count} {pictures} not read (needs_ocr), and not shown to a model");
        (count > 0).then(|| Caveat::new("unread_attachments", message))
    }
}
