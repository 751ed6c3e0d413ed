//! Results as a table for a spreadsheet, in which no cell can become a formula.

use std::io;

use lazaret::{Report, Schema, Usd};
use lazaret_core::text::is_terminal_control;
use serde_json::{Map, Value, json};

/// Without this, Excel reads the file in the local code page instead of UTF-8.
pub(crate) const BYTE_ORDER_MARK: &str = "\u{feff}";

const LEADING: [&str; 2] = ["source", "status"];
const TRAILING: [&str; 7] =
    ["error_code", "error_message", "caveats", "agent", "run", "fuel", "cost_usd"];

/// The column for any output that has no column of its own in the schema.
const REST: &str = "output";

/// In bytes. Excel spills a cell of over 32,767 characters into the next row, where it could be a formula.
const MAX_CELL: usize = 32_000;

pub(crate) struct Columns {
    keys: Vec<String>,
    has_rest: bool,
}

impl Columns {
    pub(crate) fn of(schema: Option<&Schema>) -> Self {
        let schema = schema.map_or(&Value::Null, Schema::as_json);
        let named = schema["properties"].as_object().into_iter().flat_map(Map::keys);
        // Parsing sorts `properties`, so only `required` keeps the author's order.
        let required =
            schema["required"].as_array().into_iter().flatten().filter_map(Value::as_str);
        let mut keys: Vec<String> = Vec::new();
        for key in required.chain(named.map(String::as_str)) {
            keys.extend((!keys.iter().any(|known| known == key)).then(|| key.to_owned()));
        }
        let is_closed = schema["type"] == "object"
            && schema["additionalProperties"] == false
            && schema.get("patternProperties").is_none();
        Self { keys, has_rest: !is_closed }
    }

    pub(crate) fn heading(&self) -> io::Result<Vec<u8>> {
        let is_taken = |key: &str| LEADING.contains(&key) || TRAILING.contains(&key) || key == REST;
        let own = self
            .keys
            .iter()
            .map(|key| if is_taken(key) { format!("{REST}.{key}") } else { key.clone() });
        let names = LEADING
            .map(String::from)
            .into_iter()
            .chain(own)
            .chain(self.has_rest.then(|| REST.to_owned()))
            .chain(TRAILING.map(String::from));
        Ok([BYTE_ORDER_MARK.into(), record(names.map(|name| escape_formulas(&name)))?].concat())
    }

    pub(crate) fn row(&self, report: &Report) -> io::Result<Vec<u8>> {
        let mut output = report.outcome.as_ref().map_or(Value::Null, |it| it.output().clone());
        let mut cells = vec![json!(report.source), json!(report.status())];
        let mut take = |key| output.as_object_mut()?.remove(key);
        cells.extend(self.keys.iter().map(|key| take(key).unwrap_or_default()));
        cells.extend(self.has_rest.then(|| if output == json!({}) { Value::Null } else { output }));
        let failure = report.outcome.as_ref().err();
        cells.extend([
            json!(failure.map(|it| &it.code)),
            json!(failure.map(|it| &it.message)),
            report.caveats.iter().map(|caveat| &*caveat.message).collect(),
            json!(report.agent),
            json!(report.run),
            json!(report.spend.fuel),
            json!(Usd(report.spend.cost_micros).to_string().trim_start_matches('$')),
        ]);
        record(cells.iter().map(cell))
    }
}

fn record(cells: impl Iterator<Item = String>) -> io::Result<Vec<u8>> {
    let mut writer =
        csv::WriterBuilder::new().terminator(csv::Terminator::CRLF).from_writer(Vec::new());
    writer.write_record(cells)?;
    writer.into_inner().map_err(csv::IntoInnerError::into_error)
}

fn cell(value: &Value) -> String {
    let plain = |value: &Value| value.as_str().map_or_else(|| value.to_string(), str::to_owned);
    match value {
        Value::Null => String::new(),
        Value::Number(number) => number.to_string(),
        Value::Array(items) if !items.iter().any(|item| item.is_array() || item.is_object()) => {
            escape_formulas(&items.iter().map(plain).collect::<Vec<_>>().join(", "))
        }
        _ => escape_formulas(&plain(value)),
    }
}

/// Puts an apostrophe wherever a formula could start. A spreadsheet that splits on semicolons or tabs
/// ignores our CSV quoting, so a cell can also start after one of those or after a line break.
pub(crate) fn escape_formulas(text: &str) -> String {
    let mut cell = String::new();
    let mut may_start = Some(0);
    for (count, character) in text.chars().enumerate() {
        if cell.len() >= MAX_CELL {
            return cell + "… [cut: JSON lines have it all]";
        }
        if let Some(start) = may_start
            .filter(|_| "=+-@＝＋－＠".contains(character) || (count == 0 && character == '\t'))
        {
            cell.insert(start, '\'');
        }
        match character {
            '\n' | '\t' => cell.push(character),
            _ if is_terminal_control(character) => cell.extend(character.escape_default()),
            _ => cell.push(character),
        }
        may_start = match character {
            ';' | '\t' | '\n' => Some(cell.len()),
            _ => may_start.filter(|_| character.is_whitespace() || character == '"'),
        };
    }
    cell
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn text_is_changed_only_where_a_formula_could_start() {
        for (text, cell) in [
            ("a-b = c", "a-b = c"),
            ("=1+1", "'=1+1"),
            ("  @x", "'  @x"),
            ("a;\"=x\n-y", "a;'\"=x\n'-y"),
            ("\r=x", "'\\r=x"),
        ] {
            assert_eq!(escape_formulas(text), cell);
        }
        assert_eq!(cell(&Value::from(-5)), "-5");
    }

    #[test]
    fn no_cell_starts_a_formula_whatever_the_separator() {
        let mut random = fastrand::Rng::with_seed(4);
        for _ in 0..5_000 {
            let text: String = (0..random.usize(..8))
                .map(|_| random.choice("=+-@;,\t\n\r\" a".chars().collect::<Vec<_>>()).unwrap())
                .collect();
            let row = record(["x".to_owned(), escape_formulas(&text)].into_iter()).unwrap();
            for separator in [b',', b';', b'\t'] {
                let mut reader = csv::ReaderBuilder::new()
                    .delimiter(separator)
                    .has_headers(false)
                    .flexible(true)
                    .from_reader(&row[..]);
                for record in reader.records() {
                    assert!(
                        !record
                            .unwrap()
                            .iter()
                            .any(|cell| cell.trim_start().starts_with(['=', '+', '-', '@'])),
                        "{text:?}"
                    );
                }
            }
        }
    }
}
