//! How many strings a pattern or a format allows.

use regex_syntax::hir::{Class, ClassUnicode, ClassUnicodeRange, Hir, HirKind, Look};

use super::bits::Bits;

/// Times and durations count as unbounded, since their fractional seconds can be of any length.
pub(super) fn in_format(format: &str) -> Bits {
    match format {
        "date" => Bits::of(10_000.0 * 365.2425),
        "ipv4" => Bits(32.0),
        // Each hex digit is one of 22 characters: 0-9, a-f or A-F.
        "uuid" => Bits::of(22.0).repeated(32.0, 32.0),
        _ => Bits::UNBOUNDED,
    }
}

/// Counts the strings that match `pattern`, parsed as the validator parses it. A pattern that is
/// unanchored or uses look-around counts as unbounded.
pub(super) fn matching(pattern: &str, max_length: f64) -> Bits {
    let translated = jsonschema_regex::to_rust_regex(pattern).ok();
    let Some(pattern) = translated.and_then(|it| regex_syntax::parse(&it).ok()) else {
        return Bits::UNBOUNDED;
    };
    let properties = pattern.properties();
    if !properties.look_set_prefix().contains(Look::Start)
        || !properties.look_set_suffix().contains(Look::End)
    {
        return Bits::UNBOUNDED;
    }
    let mut used = Vec::new();
    let by_structure = count(&pattern, max_length, &mut used);
    by_structure.min(size(&ClassUnicode::new(used)).repeated(0.0, max_length))
}

/// An upper bound on the strings that match `part`. Adds the characters that it can match to `used`.
fn count(part: &Hir, max_length: f64, used: &mut Vec<ClassUnicodeRange>) -> Bits {
    match part.kind() {
        HirKind::Empty | HirKind::Look(_) => Bits::ONE,
        HirKind::Literal(literal) => {
            let text = String::from_utf8_lossy(&literal.0);
            used.extend(text.chars().map(|only| ClassUnicodeRange::new(only, only)));
            Bits::ONE
        }
        HirKind::Class(class) => {
            let class = match class {
                Class::Unicode(class) => Some(class.clone()),
                Class::Bytes(class) => class.to_unicode_class(),
            };
            let class = class.unwrap_or_else(everything);
            used.extend(class.ranges());
            size(&class)
        }
        HirKind::Capture(group) => count(&group.sub, max_length, used),
        HirKind::Concat(parts) => {
            parts.iter().map(|part| count(part, max_length, used)).fold(Bits::ONE, Bits::and)
        }
        HirKind::Alternation(parts) => {
            parts.iter().map(|part| count(part, max_length, used)).fold(Bits::NONE, Bits::or)
        }
        HirKind::Repetition(repetition) => {
            let most = repetition.max.map_or(f64::INFINITY, f64::from).min(max_length);
            count(&repetition.sub, max_length, used)
                .repeated(f64::from(repetition.min).min(most), most)
        }
    }
}

fn everything() -> ClassUnicode {
    ClassUnicode::new([ClassUnicodeRange::new('\0', char::MAX)])
}

fn size(class: &ClassUnicode) -> Bits {
    Bits::of(class.iter().map(|range| range.len() as f64).sum())
}
