//! Turns the arguments of a Python call into a request to the host.

use lazaret_guest::children::Child;
use monty_types::{ExcType, MontyObject};
use serde_json::{Value, json};

use super::{Builtin, Call, Function, Raised};
use crate::Host;
use crate::bindings::lazaret::plan::{ask, compute};
use crate::compute::{ARGUMENTS, Piece};
use crate::transfer::pack;
use crate::values::Json;

type Keywords = Vec<(MontyObject, MontyObject)>;

pub(crate) type Arguments = (Vec<MontyObject>, Keywords);

/// The arguments of one call that have not been taken yet.
struct Remaining<'a> {
    function: &'a str,
    positional: std::vec::IntoIter<MontyObject>,
    keywords: Keywords,
}

impl Call {
    pub(crate) fn new(
        name: &str,
        function: &Function,
        (positional, keywords): Arguments,
        host: &Host,
        pieces: &[Piece],
    ) -> Result<Self, Raised> {
        let mut it = Remaining { function: name, positional: positional.into_iter(), keywords };
        let call = match function {
            Function::Tool(tool) => {
                let arguments = it.all_keywords();
                Self::Tool(tool.clone(), it.json(&arguments)?)
            }
            Function::Agent(agent) => {
                let input = it.all_keywords();
                Self::Child(Child::new(agent).input(&it.value(&input)?)?)
            }
            Function::Builtin(builtin) => it.builtin(*builtin, host, pieces)?,
        };
        it.finish().map(|()| call)
    }
}

impl Remaining<'_> {
    fn builtin(&mut self, which: Builtin, host: &Host, pieces: &[Piece]) -> Result<Call, Raised> {
        Ok(match which {
            Builtin::Select => Call::Select(self.take_value("value")?, self.take_text("pointer")?),
            Builtin::Items => Call::Items(self.take_value("value")?),
            Builtin::Reveal => Call::Reveal(self.take_value("value")?, self.take_value("schema")?),
            Builtin::Unseal => Call::Unseal(self.take_value("value")?),
            Builtin::Ask => Call::Ask(ask::Question {
                text: self.take_text("question")?,
                data: self.take_json("data")?,
                schema: self.take_json("schema")?,
            }),
            Builtin::Compute => Call::Compute(self.piece(pieces)?),
            Builtin::FollowUp => Call::Child(self.follow_up(host)?),
            Builtin::ListFiles => {
                Call::ListFiles(self.take_text("folder")?, self.take_text("path")?)
            }
            Builtin::ReadFile => Call::ReadFile(self.take_text("folder")?, self.take_text("path")?),
            Builtin::WriteFile => Call::WriteFile(
                self.take_text("folder")?,
                self.take_text("path")?,
                self.take_text("text")?,
            ),
        })
    }

    fn follow_up(&mut self, host: &Host) -> Result<Child, Raised> {
        let function = match self.take("agent")? {
            MontyObject::Function { name, .. } | MontyObject::String(name) => {
                host.functions.get(&name.replace('-', "_"))
            }
            _ => None,
        };
        let Some(Function::Agent(agent)) = function else {
            return Err(self.error("needs one of the plan's agents first"));
        };
        let child = Child::new(agent).follow_up(&self.take_text("question")?);
        match self.take("call").unwrap_or(MontyObject::None) {
            MontyObject::None => Ok(child),
            MontyObject::Int(call @ 0..) => Ok(child.follows(call)),
            _ => Err(self.error("needs a number from 0 as `call`")),
        }
    }

    fn piece(&mut self, pieces: &[Piece]) -> Result<compute::Piece, Raised> {
        let (source, lines, variables) = match self.positional.next() {
            Some(MontyObject::String(source)) => (source, &[][..], self.all_keywords()),
            Some(MontyObject::Tuple(ref pair))
                if let [MontyObject::Int(index), MontyObject::Dict(captured)] = &pair[..]
                    && let Some(piece) = pieces.get(*index as usize) =>
            {
                let positional = MontyObject::List(self.positional.by_ref().collect());
                let names = ARGUMENTS.map(|name| MontyObject::String(name.to_owned()));
                let arguments = names.into_iter().zip([positional, self.all_keywords()]);
                let variables = captured.iter().cloned().chain(arguments).collect();
                (piece.source.clone(), &piece.lines[..], MontyObject::Dict(variables))
            }
            _ => return Err(self.error("needs a lambda, a function's name or source text first")),
        };
        let variables = pack(&variables).map_err(|what| {
            self.error(&format!("cannot pass {what} to its function; make it inside the function"))
        })?;
        Ok(compute::Piece {
            source,
            values: json!({"variables": variables, "lines": lines}).to_string(),
        })
    }

    /// The next positional argument, or else the keyword argument with this name.
    fn take(&mut self, name: &str) -> Result<MontyObject, Raised> {
        let is_it = |key: &MontyObject| matches!(key, MontyObject::String(key) if key == name);
        let index = self.keywords.iter().position(|(key, _)| is_it(key));
        let found = self.positional.next().or_else(|| Some(self.keywords.remove(index?).1));
        found.ok_or_else(|| self.error(&format!("is missing its argument `{name}`")))
    }

    fn take_text(&mut self, name: &str) -> Result<String, Raised> {
        match self.take(name)? {
            MontyObject::String(text) => Ok(text),
            _ => Err(self.error(&format!("needs a str as `{name}`"))),
        }
    }

    fn take_value(&mut self, name: &str) -> Result<Value, Raised> {
        self.take(name).and_then(|it| self.value(&it))
    }

    fn take_json(&mut self, name: &str) -> Result<String, Raised> {
        self.take(name).and_then(|it| self.json(&it))
    }

    fn all_keywords(&mut self) -> MontyObject {
        MontyObject::dict(std::mem::take(&mut self.keywords))
    }

    fn value(&self, object: &MontyObject) -> Result<Value, Raised> {
        serde_json::to_value(Json(object)).map_err(|error| self.not_json(error))
    }

    /// Unlike `value`, this keeps the order of keys, which is the order in which a model fills a schema in.
    fn json(&self, object: &MontyObject) -> Result<String, Raised> {
        serde_json::to_string(&Json(object)).map_err(|error| self.not_json(error))
    }

    fn finish(mut self) -> Result<(), Raised> {
        match (self.positional.next(), self.keywords.first()) {
            (Some(_), _) => Err(self.error("got too many positional arguments")),
            (_, Some((key, _))) => Err(self.error(&format!("got an unexpected argument `{key}`"))),
            _ => Ok(()),
        }
    }

    fn not_json(&self, error: serde_json::Error) -> Raised {
        self.error(&format!("takes only JSON, and {error}"))
    }

    fn error(&self, text: &str) -> Raised {
        Raised::new(ExcType::TypeError, format!("`{}` {text}", self.function))
    }
}
