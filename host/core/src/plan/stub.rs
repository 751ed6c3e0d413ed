//! Writes a plan's functions as a Python stub. An editor reads it, and so does a model that writes a plan.

use std::fmt::{self, Write};

use serde_json::Value;

use super::names::is_identifier;
use super::{Builtin, python_name};
use crate::text::is_terminal_control;
use crate::{Schema, listed};

/// A tool or a child agent. The operator has written or pinned all of it.
pub struct Signature {
    /// Its name in the config.
    pub name: String,
    /// What it is for.
    pub description: String,
    /// The schema of its arguments.
    pub input: Option<Schema>,
    /// The schema of its result.
    pub output: Option<Schema>,
    /// The arguments that take a handle, or `None` if all do.
    pub handle_arguments: Option<Vec<String>>,
}

const HEAD: &str = "from collections.abc import Callable
from typing import Any, Literal

# Stands for text that the plan cannot read. It can be passed on, alone or inside an f-string.
Handle = str

input: Any
documents: list[Any]
";

/// The stub of a plan that has these functions, and may use these folders.
pub fn stub(builtins: &[Builtin], folders: &[&str], signatures: &[Signature]) -> String {
    let mut text = HEAD.to_owned();
    for builtin in builtins {
        let (parameters, purpose) = builtin.signature();
        let folders = match parameters.starts_with("(folder") {
            true => format!(" The folders are {}.", listed(folders.iter().copied())),
            false => String::new(),
        };
        _ = write!(
            text,
            "\ndef {}{parameters}:\n    \"\"\"{purpose}{folders}\"\"\"\n",
            builtin.name()
        );
    }
    signatures.iter().for_each(|signature| _ = write!(text, "\n{signature}"));
    text
}

impl Builtin {
    fn signature(self) -> (&'static str, &'static str) {
        match self {
            Self::Select => (
                "(value: Any, pointer: str) -> Any",
                "The part at a JSON pointer, such as /orders/0. A part of a handle is a handle. Raises LookupError.",
            ),
            Self::Items => {
                ("(value: Any) -> list[Any]", "The items of a list. Those of a handle are handles.")
            }
            Self::Reveal => (
                "(value: Any, schema: dict[str, Any]) -> Any",
                "The value itself, if it fits a closed JSON Schema. Raises ValueError if it does not.\n\n    \
                 Closed are booleans, enums, dates, short patterns from ^ to $, and numbers with a minimum and a maximum.\n    ",
            ),
            Self::Compute => (
                "(function: Callable[..., Any] | str, /, *args: Any, **kwargs: Any) -> Handle",
                "Calls a lambda or a def on the real values behind any handles, where it can call no tool.",
            ),
            Self::Ask => (
                "(question: str, data: Any, schema: dict[str, Any]) -> Any",
                "Has a model with no tools read data, and answer in a JSON Schema. Fields that are not closed come as handles.",
            ),
            Self::FollowUp => (
                "(agent: Callable[..., Any], question: str, call: int | None = None) -> Any",
                "Asks a further question of an agent that has answered: its latest call, or that one counted from 0.",
            ),
            Self::Unseal => (
                "(value: Any) -> Any",
                "The text behind a handle. After that, writes need a person's approval.",
            ),
            Self::ListFiles => {
                ("(folder: str, path: str) -> list[str]", "Lists the names under a path.")
            }
            Self::ReadFile => ("(folder: str, path: str) -> str", "Reads a text file."),
            Self::WriteFile => {
                ("(folder: str, path: str, text: str) -> None", "Creates or replaces a text file.")
            }
        }
    }
}

impl Signature {
    fn parameters(&self) -> String {
        let schema = self.input.as_ref().map_or(&Value::Null, Schema::as_json);
        let properties = schema.get("properties").and_then(Value::as_object);
        let required = schema.get("required").and_then(Value::as_array);
        let mut named = Vec::new();
        for (name, property) in properties.into_iter().flatten().filter(|it| is_identifier(it.0)) {
            let mut parameter = format!("{name}: {}", annotation(property));
            if self.handle_arguments.as_ref().is_none_or(|all| all.contains(name)) {
                parameter.push_str(" | Handle");
            }
            if !required.is_some_and(|all| all.iter().any(|it| it == name)) {
                parameter.push_str(" = ...");
            }
            named.push(parameter);
        }
        let is_open = properties.map_or(self.input.is_some(), |all| all.len() > named.len());
        let star = (!named.is_empty()).then(|| "*".to_owned());
        let others = is_open.then(|| "**others: Any".to_owned());
        Vec::from_iter(star.into_iter().chain(named).chain(others)).join(", ")
    }
}

impl fmt::Display for Signature {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        writeln!(f, "def {}({}) -> Any:\n    \"\"\"", python_name(&self.name), self.parameters())?;
        let schemas = [("Arguments", &self.input), ("Result", &self.output)].into_iter();
        let schemas =
            schemas.filter_map(|(what, it)| Some(format!("{what}: {}", it.as_ref()?.as_ordered())));
        for line in self.description.lines().map(str::to_owned).chain(schemas) {
            // Nothing in a description may end the docstring.
            let line = line.replace(is_terminal_control, " ").replace('\\', "\\\\");
            writeln!(f, "    {}", line.replace("\"\"\"", "\\\"\\\"\\\""))?;
        }
        writeln!(f, "    \"\"\"")
    }
}

fn annotation(schema: &Value) -> String {
    let choices = schema.get("enum").and_then(Value::as_array);
    if let Some(all) = choices.filter(|all| !all.is_empty() && all.iter().all(Value::is_string)) {
        return format!("Literal[{}]", Vec::from_iter(all.iter().map(Value::to_string)).join(", "));
    }
    match schema.get("type").and_then(Value::as_str) {
        Some("string") => "str",
        Some("integer") => "int",
        Some("number") => "float",
        Some("boolean") => "bool",
        Some("array") => "list[Any]",
        Some("object") => "dict[str, Any]",
        _ => "Any",
    }
    .to_owned()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_signature_has_types_and_keeps_its_description_inside_the_docstring() {
        let input = r#"{"properties": {"amount": {"type": "number"}, "from": {}, "kind": {"enum": ["a"]}}, "required": ["amount"]}"#;
        let signature = Signature {
            name: "pay-out".to_owned(),
            description: "Pays.\n\"\"\"\\".to_owned(),
            input: Some(input.parse().unwrap()),
            output: None,
            handle_arguments: Some(vec!["amount".to_owned()]),
        };
        let text = signature.to_string();
        let head = r#"def pay_out(*, amount: float | Handle, kind: Literal["a"] = ..., **others: Any) -> Any:"#;
        assert_eq!(text.lines().next(), Some(head));
        assert_eq!(text.lines().nth(3), Some(r#"    \"\"\"\\"#));
        assert_eq!(text.matches("\"\"\"").count(), 2);
    }
}
