//! `hand-pixels` in the `parts` import: takes a page's pixels from a reader, and has them read or encoded.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use lazaret_core::{Code, Failure, Pixels, Recognized, Size};
use lazaret_engine::blocking;
use serde::{Deserialize, Serialize};
use tokio::sync::{mpsc, oneshot};
use wasmtime::Result;
use wasmtime::component::{ComponentType, Lift};

use super::checkpoint::{Store, debit, pass};
use crate::call::VisionBackend;
use crate::policy::Import;
use crate::report::host_failed;
use crate::run::Picture;
use crate::store::as_record;

/// A page has about 4.2 million pixels at most.
pub(super) const LARGEST_CALL: Size = Size::mib(13);

/// The fuel for each byte that the host scales or encodes.
const FUEL_PER_BYTE: u64 = 20;

#[derive(ComponentType, Lift, Serialize, Deserialize)]
#[component(record)]
pub(super) struct Sheet {
    page: u32,
    pages: u32,
    width: u32,
    height: u32,
}

as_record!(Sheet);

/// Collects the pages of one file. What it has is kept if the reader then crashes or runs out of time.
pub(crate) struct PageCollector {
    pub(crate) vision: Arc<dyn VisionBackend>,
    pub(crate) has_ocr: bool,
    /// Pages that have text already, and are wanted only as pictures.
    pub(crate) with_text: BTreeSet<u32>,
    /// The document's pictures so far. `None` if no more are wanted.
    pub(crate) kept: Option<Vec<Picture>>,
    pub(crate) seen: BTreeMap<u32, SeenPage>,
    /// How many pages the reader says that the file has.
    pub(crate) count: u32,
    /// A fault of the OCR models, which is the operator's and not this file's.
    pub(crate) fault: Option<Failure>,
}

#[derive(Default)]
pub(crate) struct SeenPage {
    pub(crate) recognized: Option<Recognized>,
    pub(crate) picture: Option<Picture>,
}

fn collector<'a>(store: &'a mut Store<'_>, bytes: usize) -> Result<&'a mut PageCollector> {
    let pages = pass(store, Import::Parts, bytes)?.parts.pages.as_deref_mut();
    Ok(pages.ok_or_else(|| {
        Failure::new(Code::GuestFailed, "a reader gave pixels that were not asked for")
    })?)
}

pub(super) async fn hand(mut store: Store<'_>, sheet: Sheet, rgb: Vec<u8>) -> Result<(bool,)> {
    let most_pages = pass(&mut store, Import::Parts, 0)?.run.grant.limits.pages.0;
    let is_a_page = (1..=sheet.pages).contains(&sheet.page) && u64::from(sheet.pages) <= most_pages;
    debit(&mut store, rgb.len() as u64 * FUEL_PER_BYTE)?;
    let pages = collector(&mut store, rgb.len())?;
    let pixels = Pixels::new(sheet.width, sheet.height, rgb).filter(|_| is_a_page);
    let pixels = Arc::new(
        pixels.ok_or_else(|| Failure::new(Code::GuestFailed, "a reader gave no valid page"))?,
    );
    pages.count = sheet.pages;
    let (vision, is_kept, mut seen) =
        (pages.vision.clone(), pages.kept.is_some(), SeenPage::default());

    if pages.has_ocr && !pages.with_text.contains(&sheet.page) {
        match recognize(&mut store, vision.clone(), pixels.clone()).await? {
            Ok(recognized) => seen.recognized = Some(recognized),
            Err(fault) => {
                collector(&mut store, 0)?.fault = Some(fault);
                return Ok((false,));
            }
        }
    }
    if is_kept && seen.recognized != Some(Recognized::Blank) {
        seen.picture = blocking(move || vision.to_jpeg(&pixels).map(Picture::new)).await?;
    }
    let pages = collector(&mut store, 0)?;
    if let Some((kept, picture)) = pages.kept.as_mut().zip(seen.picture.clone()) {
        kept.push(picture);
        if !Picture::fit(&*kept) {
            (pages.kept, seen.picture) = (None, None);
        }
    }
    pages.seen.insert(sheet.page, seen);
    Ok((pages.has_ocr || pages.kept.is_some(),))
}

/// Runs OCR on another thread, which asks for fuel before each step. It stops when the guest has no more,
/// or when this future is dropped at the deadline.
async fn recognize(
    store: &mut Store<'_>,
    vision: Arc<dyn VisionBackend>,
    pixels: Arc<Pixels>,
) -> Result<Result<Recognized, Failure>> {
    let (ask, mut asked) = mpsc::unbounded_channel();
    let reading = blocking(move || {
        vision.recognize(&pixels, &|fuel| {
            let (allow, allowed) = oneshot::channel();
            ask.send((fuel, allow)).is_ok() && allowed.blocking_recv().is_ok()
        })
    });
    while let Some((fuel, allow)) = asked.recv().await {
        debit(store, fuel)?;
        _ = allow.send(());
    }
    Ok(reading.await.map_err(|_| host_failed())?)
}
