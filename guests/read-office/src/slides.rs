//! PPTX.

use lazaret_reading::{Flow, Kind, Part, Request, RunStyle, SymbolFont, Unread, Warning, Warnings};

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
        for (label, mut flow) in [("", shown), ("\nNotes:\n", notes)] {
            let block = flow.take_text();
            text.links.append(flow.links);
            if !block.trim().is_empty() {
                has_text = true;
                text.push(&format!("{label}{}\n", block.trim_matches('\n')));
            }
        }
    }
    let all = if has_text { text.take_text() } else { String::new() };
    Ok(Part::new(Kind::Pptx, all, warnings).with_links(text.links))
}

/// Adds the text of a slide, a drawing, a diagram or a chart, and says whether it is a hidden slide.
pub(crate) fn add_text(
    package: &mut Package<'_>,
    part: &str,
    flow: &mut Flow,
    warnings: &mut Warnings,
) -> Result<bool, Unread> {
    let (mut is_hidden_slide, mut in_text) = (false, false);
    // Whether each open shape or group is hidden.
    let mut shapes = vec![false];
    let (hyperlinks, mut style) = (package.hyperlinks(part)?, RunStyle::default());
    let mut in_run = false;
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
            Event::Open("r", _) => in_run = true,
            Event::Open("rPr", attributes) if in_run => {
                style.is_struck = attributes.is("strike", &["sngStrike", "dblStrike"])
            }
            Event::Open("latin", attributes) if in_run => {
                style.font = attributes.get("typeface").and_then(|name| SymbolFont::named(&name))
            }
            Event::Open("hlinkClick", attributes) if in_run => {
                let url = attributes.link().and_then(|id| hyperlinks.get(&*id));
                url.into_iter().for_each(|url| flow.open_link(url));
            }
            Event::Close("r") => {
                (in_run, style) = (false, RunStyle::default());
                flow.close_link();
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
            Event::Text(text) if in_text => flow.push_run(text, style),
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
