//! HTML as the text that a person sees.

mod css;
mod layout;
mod look;
mod sheet;

use ego_tree::Tree;
use ego_tree::iter::Edge;
use html5ever::ParseOpts;
use html5ever::tendril::TendrilSink;
use lazaret_reading::{Links, Warning, Warnings};
use scraper::{ElementRef, Html, HtmlTreeSink, Node};

use self::layout::Layout;
use self::look::Look;
use self::sheet::Sheet;

/// Elements whose content is not text on the page, in any style.
const NEVER_SHOWN: [&str; 13] = [
    "head", "script", "style", "title", "template", "iframe", "noembed", "noframes", "datalist",
    "desc", "video", "audio", "defs",
];

/// The parser's time grows with the square of the depth. Browsers stop nesting at 512.
const MAX_DEPTH: usize = 2_048;

/// About as many as fit in a sandbox's default memory. Text that only looks like tags can reserve no more.
const MOST_RESERVED_NODES: usize = 2_200_000;

/// An estimate of how many nodes a page has: its start tags, and the runs of text before its tags.
fn expected_nodes(source: &[u8]) -> usize {
    let nodes_at = |at: usize| {
        usize::from(
            source.get(at + 1).is_some_and(|next| next.is_ascii_alphabetic() || *next == b'!'),
        ) + usize::from(!source[..at].ends_with(b">"))
    };
    let nodes: usize = memchr::memchr_iter(b'<', source).map(nodes_at).sum();
    // The parser adds a few elements of its own, such as `tbody`.
    (nodes + nodes / 16 + 16).min(MOST_RESERVED_NODES)
}

fn parse(mut source: &str, warnings: &mut Warnings) -> Html {
    let mut options = ParseOpts::default();
    options.tree_builder.scripting_enabled = false;
    // A tree that grows by doubling needs three times its size in memory at the last step.
    let tree = Tree::with_capacity(Node::Document, expected_nodes(source.as_bytes()));
    let page = Html { tree, ..Html::new_document() };
    let mut parser = html5ever::parse_document(HtmlTreeSink::new(page), options);
    while !source.is_empty() {
        let newest_depth = parser
            .tokenizer
            .sink
            .sink
            .0
            .borrow()
            .tree
            .nodes()
            .next_back()
            .map(|node| node.ancestors().count());
        if newest_depth > Some(MAX_DEPTH) {
            warnings.add(Warning::TooDeep);
            break;
        }
        let piece;
        (piece, source) = source.split_at(source.ceil_char_boundary(8 << 10));
        parser.process(piece.into());
    }
    parser.finish()
}

pub(crate) fn to_text(source: &str, warnings: &mut Warnings) -> (String, Links) {
    let page = parse(source, warnings);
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
                (Node::Text(text), _) if look.shows_text() => layout.text(text, &look),
                (Node::Text(text), _) if text.chars().any(char::is_alphanumeric) => {
                    warnings.add(Warning::HiddenText)
                }
                (Node::Text(_), _) if look.takes_room() => layout.space(),
                (Node::Element(element), _) if NEVER_SHOWN.contains(&element.name()) => {
                    skipping = Some(node.id())
                }
                (_, Some(element)) => {
                    let look = look.of_child(element.value(), &sheet.declarations_for(element));
                    if look.takes_room() {
                        layout.open(element, look.is_block);
                    }
                    match field_value(element.value()) {
                        Some((value, true)) if look.shows_text() => {
                            layout.text(&format!(" {value} "), &look)
                        }
                        Some((value, _)) if value.chars().any(char::is_alphanumeric) => {
                            warnings.add(Warning::HiddenText)
                        }
                        _ => {}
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

/// An `<input>`'s value, and whether a browser draws that as text. An unknown type is a text box.
fn field_value(element: &scraper::node::Element) -> Option<(&str, bool)> {
    const NOT_DRAWN: [&str; 8] =
        ["hidden", "password", "checkbox", "radio", "range", "color", "file", "image"];
    let value = element.attr("value").filter(|_| element.name() == "input")?;
    let kind = element.attr("type").unwrap_or_default();
    Some((value, !NOT_DRAWN.iter().any(|it| it.eq_ignore_ascii_case(kind))))
}
