//! Draws pages of a PDF, and hands the host their pixels and nothing else.
//!
//! This is apart from the PDF reader, so that a PDF with no scan does not wait for it to be compiled.

use hayro::hayro_interpret::InterpreterSettings;
use hayro::hayro_syntax::Pdf;
use hayro::vello_cpu::color::palette::css::WHITE;
use hayro::{PixmapSettings, RenderCache, RenderSettings};
use lazaret_guest::{Failure, File, agent};
use lazaret_reading::{PixelRequest, Sheet, Unread, hand_pixels, scale_to_fit};

/// A small page, such as a receipt, is drawn at no more than 300 dpi. A point is 1/72 of an inch.
const MOST_PIXELS_PER_POINT: f64 = 300.0 / 72.0;

/// Draws the pages that the host asks for.
#[agent(capabilities = ["parts"], failures = ["corrupt"])]
fn read_pdf_pixels(request: PixelRequest, file: File) -> Result<bool, Failure> {
    let pdf = Pdf::new(file.bytes).map_err(|_| Unread::Corrupt)?;
    let (pages, interpreter) = (pdf.pages(), InterpreterSettings::default());
    // Without this, a scan that is drawn larger than it is would come out in blocks.
    let settings = RenderSettings { force_image_interpolation: true, ..RenderSettings::default() };
    for number in request.pages {
        let page = pages.get((number as usize).wrapping_sub(1)).ok_or(Unread::Corrupt)?;
        let (width, height) = page.render_dimensions();
        let scale = scale_to_fit(width.into(), height.into()).min(MOST_PIXELS_PER_POINT) as f32;
        if width.min(height) * scale < 1.0 {
            continue;
        }
        let size = PixmapSettings { x_scale: scale, y_scale: scale, bg_color: WHITE };
        // Each page has its own cache, so that a long scan takes no more memory than a short one.
        let pixmap = hayro::render(page, &RenderCache::new(), &interpreter, &settings, &size);
        let rgb: Vec<_> = pixmap.data().iter().map(|pixel| [pixel.r, pixel.g, pixel.b]).collect();
        let (width, height) = (pixmap.width().into(), pixmap.height().into());
        if !hand_pixels(
            Sheet { page: number, pages: pages.len() as u32, width, height },
            rgb.as_flattened(),
        ) {
            break;
        }
    }
    Ok(true)
}
