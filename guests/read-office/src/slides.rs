//! PPTX.

use lazaret_reading::{Flow, Kind, Part, Request, Unread, Warning, Warnings};

use crate::package::Package;
use crate::xml::{Event, Then};

pub(crate) fn read(
    package: &mut Package<'_>,
    main: &str,
    request: &Request,
) -> Result<Part, Unread> {
    let mut order = Vec::new();
    package.elements(main, |element, attributes| {
        order.extend(attributes.link().filter(|_| element == "sldId").map(String::from))
    })?;
    if order.len() as u64 > request.max_pages {
        return Err(Unread::TooManyPages);
    }
    let links = package.links(main)?;
    let (mut text, mut warnings, mut has_text) = (Flow::default(), Warnings::default(), false);
    for (number, id) in (1..).zip(order) {
        let slide = &links.iter().find(|link| link.id == id).ok_or(Unread::Corrupt)?.target;
        let (mut shown, mut notes) = (Flow::default(), Flow::default());
        let is_hidden = add_text(package, slide, &mut shown, &mut warnings)?;
        for link in package.links(slide)? {
            match link.kind.as_str() {
                "diagramData" | "chart" => {
                    add_text(package, &link.target, &mut shown, &mut warnings)?
                }
                "notesSlide" => add_text(package, &link.target, &mut notes, &mut warnings)?,
                _ => continue,
            };
        }
        if is_hidden {
            warnings.add(Warning::HiddenSlide);
        }
        text.heading(&format!("# Slide {number}{}", if is_hidden { " (hidden)" } else { "" }));
        for (label, block) in [("", shown.into_text()), ("\nNotes:\n", notes.into_text())] {
            if !block.trim().is_empty() {
                has_text = true;
                text.push(&format!("{label}{}\n", block.trim_matches('\n')));
            }
        }
    }
    has_text.then(|| Part::new(Kind::Pptx, text.into_text(), warnings)).ok_or(Unread::Empty)
}

/// Adds the text of a slide, a diagram or a chart, and says whether it is a hidden slide.
pub(crate) fn add_text(
    package: &mut Package<'_>,
    part: &str,
    flow: &mut Flow,
    warnings: &mut Warnings,
) -> Result<bool, Unread> {
    let (mut is_hidden_slide, mut in_text) = (false, false);
    // Whether each open shape or group is hidden.
    let mut shapes = vec![false];
    package.xml(part, |event| {
        let is_hidden = shapes.last() == Some(&true);
        match event {
            Event::Open("Fallback", _) => return Ok(Then::Skip),
            Event::Open("fld", attributes) if attributes.is("type", &["slidenum"]) => {
                return Ok(Then::Skip);
            }
            Event::Open("sld", attributes) => {
                is_hidden_slide = attributes.is("show", &["0", "false"])
            }
            Event::Open("sp" | "grpSp" | "graphicFrame" | "pic" | "cxnSp", _) => {
                shapes.push(is_hidden)
            }
            Event::Close("sp" | "grpSp" | "graphicFrame" | "pic" | "cxnSp") => drop(shapes.pop()),
            Event::Open("cNvPr", attributes) if attributes.is("hidden", &["1", "true"]) => {
                shapes.last_mut().into_iter().for_each(|shape| *shape = true)
            }
            // A chart keeps its names and numbers in `v`, a series after its name.
            Event::Open("t" | "v", _) => in_text = true,
            Event::Close("t") => in_text = false,
            Event::Close("v") => {
                in_text = false;
                flow.gap('\t');
            }
            Event::Close("tx" | "cat" | "val" | "xVal" | "yVal") => flow.end_row(),
            Event::Text(_) if in_text && is_hidden => warnings.add(Warning::HiddenText),
            _ if is_hidden => {}
            Event::Text(text) if in_text => flow.push(text),
            Event::Open("br", _) | Event::Close("p") => flow.end_line(),
            Event::Open("tc", _) => flow.open_cell(),
            Event::Close("tc") => flow.close_cell(),
            Event::Close("tr") => flow.end_row(),
            _ => {}
        }
        Ok(Then::Enter)
    })?;
    Ok(is_hidden_slide)
}
