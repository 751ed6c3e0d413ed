//! HTML as the text that a person sees.

mod css;
mod layout;
mod look;
mod sheet;

use ego_tree::iter::Edge;
use html5ever::ParseOpts;
use html5ever::tendril::TendrilSink;
use lazaret_reading::{Warning, Warnings};
use scraper::{ElementRef, Html, HtmlTreeSink, Node};

use self::layout::Layout;
use self::look::Look;
use self::sheet::Sheet;

/// Elements whose content is not text on the page, in any style.
const NEVER_SHOWN: [&str; 10] = [
    "head", "script", "style", "title", "template", "iframe", "noembed", "noframes", "datalist",
    "desc",
];

pub(crate) fn to_text(source: &str, warnings: &mut Warnings) -> String {
    let mut options = ParseOpts::default();
    options.tree_builder.scripting_enabled = false;
    let page =
        html5ever::parse_document(HtmlTreeSink::new(Html::new_document()), options).one(source);
    let sheet = Sheet::of(&page);

    let mut layout = Layout::default();
    let mut looks = vec![Look::default()];
    let mut skipping = None;
    // The walk keeps its own stack, since a page may nest deeper than the call stack could.
    for edge in page.tree.root().traverse() {
        let look = looks.last().copied().unwrap_or_default();
        match (edge, skipping) {
            (Edge::Close(node), Some(skipped)) if node.id() == skipped => skipping = None,
            (_, Some(_)) => {}
            (Edge::Open(node), None) => match (node.value(), ElementRef::wrap(node)) {
                (Node::Text(text), _) if look.shows_text() => layout.text(text, look.keeps_spaces),
                (Node::Text(text), _) if text.chars().any(char::is_alphanumeric) => {
                    warnings.add(Warning::HiddenText)
                }
                (Node::Text(_), _) if look.takes_room() => layout.text(" ", false),
                (Node::Element(element), _) if NEVER_SHOWN.contains(&element.name()) => {
                    skipping = Some(node.id())
                }
                (_, Some(element)) => {
                    let look = look.of_child(element.value(), &sheet.declarations_for(element));
                    if look.takes_room() {
                        layout.open(element.value(), look.is_block);
                    }
                    looks.push(look);
                }
                _ => {}
            },
            (Edge::Close(node), None) => {
                if let Node::Element(element) = node.value() {
                    if look.takes_room() {
                        layout.close(element, look.is_block);
                    }
                    looks.pop();
                }
            }
        }
    }
    layout.finish()
}
