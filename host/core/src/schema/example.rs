//! Makes up a value for a schema, to stand for the result of a call that an evaluation withholds.

use regex_syntax::hir::{Class, Hir, HirKind};
use serde_json::{Map, Value, json};

use super::Shape;

/// The most characters of a text, and the most items of a list.
const MAX_TEXT: usize = 4_096;
const MAX_ITEMS: u64 = 8;

const FORMATS: [(&str, &str); 8] = [
    ("date", "2000-01-01"),
    ("date-time", "2000-01-01T00:00:00Z"),
    ("duration", "P1D"),
    ("email", "ok@example.com"),
    ("ipv4", "192.0.2.1"),
    ("time", "00:00:00Z"),
    ("uri", "https://example.com/"),
    ("uuid", "00000000-0000-4000-8000-000000000000"),
];

impl Shape<'_> {
    /// A value that probably fits. A member that `given` has is copied from there.
    pub fn example(self, given: &Value) -> Value {
        let stated = self.node["examples"].get(0).or(self.node.get("default"));
        if let Some(value) = stated.filter(|it| !it.is_null()).or(self.choices().first().copied()) {
            return value.clone();
        }
        let member = |(key, shape): (&str, Self)| {
            let is_of_its_type =
                |it: &&Value| shape.is_unknown() || it.is_string() == shape.is("string");
            let own = given.get(key).filter(is_of_its_type).cloned();
            (key.to_owned(), own.unwrap_or_else(|| shape.example(&Value::Null)))
        };
        let items = self.node["minItems"].as_u64().unwrap_or(0).min(MAX_ITEMS);
        match () {
            () if self.is("boolean") => json!(true),
            () if self.is("integer") || self.is("number") => self.number(),
            () if self.is("string") || self.is_date() => self.text().into(),
            () if self.is_list() => {
                (0..items).map(|_| self.items().example(&Value::Null)).collect()
            }
            () if self.is("null") && !self.is("object") => Value::Null,
            () => Map::from_iter(self.properties().into_iter().map(member)).into(),
        }
    }

    fn number(self) -> Value {
        let limit = |key: &str| self.node[key].as_f64();
        let lowest = limit("minimum").or(limit("exclusiveMinimum").map(|it| it + 1.0));
        let highest = limit("maximum").or(limit("exclusiveMaximum").map(|it| it - 1.0));
        let number = lowest.unwrap_or(1.0).min(highest.unwrap_or(f64::MAX));
        if number.fract() == 0.0 { json!(number as i64) } else { json!(number) }
    }

    fn text(self) -> String {
        let formatted = FORMATS.iter().find(|(format, _)| self.node["format"] == *format);
        let matching =
            || shortest_match(&regex_syntax::parse(self.node["pattern"].as_str()?).ok()?);
        let length = |key: &str| self.node[key].as_u64().map(|it| MAX_TEXT.min(it as usize));
        let length =
            length("minLength").unwrap_or(0).max(2).min(length("maxLength").unwrap_or(MAX_TEXT));
        let plain = || "ok".chars().cycle().take(length).collect();
        formatted.map(|(_, text)| (*text).to_owned()).or_else(matching).unwrap_or_else(plain)
    }
}

fn shortest_match(pattern: &Hir) -> Option<String> {
    let text = match pattern.kind() {
        HirKind::Empty | HirKind::Look(_) => String::new(),
        HirKind::Literal(literal) => String::from_utf8(literal.0.to_vec()).ok()?,
        HirKind::Class(Class::Unicode(class)) => {
            let has =
                |it: &char| class.iter().any(|range| (range.start()..=range.end()).contains(it));
            "1aA".chars().find(has).or(class.iter().next().map(|it| it.start()))?.into()
        }
        HirKind::Class(Class::Bytes(_)) => return None,
        HirKind::Repetition(it) => shortest_match(&it.sub)?.repeat(MAX_TEXT.min(it.min as usize)),
        HirKind::Capture(it) => shortest_match(&it.sub)?,
        HirKind::Concat(parts) => parts.iter().map(shortest_match).collect::<Option<_>>()?,
        HirKind::Alternation(options) => shortest_match(options.first()?)?,
    };
    (text.len() <= MAX_TEXT).then_some(text)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Schema;

    #[test]
    fn an_example_fits_the_usual_keywords() {
        let text = |key: &str, value: Value| json!({"type": "string", key: value});
        let mut fields = Vec::from_iter(FORMATS.map(|(format, _)| text("format", json!(format))));
        fields.extend([
            text("pattern", json!(r"^(RF|CN)-\d{5}[a-f]+$")),
            text("minLength", json!(9)),
            text("maxLength", json!(1)),
            json!({"type": "number", "exclusiveMinimum": 0}),
            json!({"type": "integer", "maximum": -3}),
            json!({"type": "array", "minItems": 2, "items": {"type": "boolean"}}),
        ]);
        for field in fields {
            let schema =
                Schema::new(json!({"properties": {"it": field}, "required": ["it"]})).unwrap();
            let example = Shape::of(Some(&schema)).example(&Value::Null);
            let validator =
                jsonschema::options().should_validate_formats(true).build(schema.as_json());
            assert!(validator.unwrap().is_valid(&example), "{example} for {field}");
        }
    }
}
