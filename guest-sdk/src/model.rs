//! Calls to a language model. Needs the capability `model:NAME`.
//!
//! ```no_run
//! # use lazaret_guest::{Document, Failure, model::Request};
//! # #[derive(serde::Deserialize, schemars::JsonSchema)]
//! # struct Mood { angry: bool }
//! # fn ask(mail: Document) -> Result<Mood, Failure> {
//! Request::new("default").instruct("Is this customer angry?").user(&mail).answer::<Mood>()
//! # }
//! ```

use std::fmt::Display;

use schemars::JsonSchema;
use serde::de::DeserializeOwned;

use crate::failure::decode;
use crate::host::model as host;
use crate::output::schema_for_a_model;
use crate::tools::Offer;
use crate::{Document, Failure, Picture, RawJson};

/// A conversation with a model.
#[derive(Debug)]
pub struct Request(host::Request);

/// A model's whole answer.
#[derive(Debug)]
pub struct Reply(host::Reply);

/// A model's request for a tool.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct ToolCall {
    /// What [`Request::tool_result`] refers to.
    pub id: String,
    /// The tool's name. A model can name one that it was not offered.
    pub name: String,
    /// The arguments as the model wrote them, unchecked.
    pub arguments: String,
}

impl Request {
    /// Starts a conversation with the model in slot `name`.
    pub fn new(name: &str) -> Self {
        Self(host::Request::new(name))
    }

    /// Adds to the system prompt.
    pub fn instruct(&self, text: &str) -> &Self {
        self.0.instruct(text);
        self
    }

    /// Adds a user's turn: a string, or a whole [`Document`].
    pub fn user(&self, text: impl Display) -> &Self {
        self.0.add_user(&text.to_string());
        self
    }

    /// Shows the model a document's pictures and scanned pages, and those of its attachments. Call it before
    /// [`user`](Self::user). It does nothing unless the operator has set `images = true` for the model.
    pub fn pictures(&self, document: &Document) -> &Self {
        self.add_pictures(document, "the document");
        self
    }

    fn add_pictures(&self, document: &Document, name: &str) {
        for Picture { id, page } in &document.pictures {
            self.0.add_picture(id, &format!("[Picture: page {page} of {name}]"));
        }
        for attachment in &document.attachments {
            self.add_pictures(
                &attachment.content,
                attachment.name.as_deref().unwrap_or("an attachment"),
            );
        }
    }

    /// Adds an earlier reply as the model's turn.
    pub fn reply(&self, reply: &Reply) -> &Self {
        self.0.add_reply(&reply.0);
        self
    }

    /// Lets the model ask for a tool whose arguments are an `A`.
    pub fn tool<A: JsonSchema>(&self, name: &str, description: &str) -> &Self {
        self.0.offer_tool(name, description, &schema_for_a_model::<A>());
        self
    }

    /// Lets the model ask for one of the operator's tools or agents.
    pub fn offer(&self, offer: &Offer) -> &Self {
        self.0.offer_tool(&offer.name, &offer.description, &offer.input_schema);
        self
    }

    /// Asks that a reply with no tool call be JSON that fits this run's output schema.
    pub fn expect_output(&self) -> &Self {
        self.0.expect_output();
        self
    }

    /// Adds the result of a tool call.
    pub fn tool_result(&self, call: &ToolCall, content: &str) -> &Self {
        self.0.add_tool_result(&call.id, content);
        self
    }

    /// Makes one call.
    pub fn send(&self) -> Result<Reply, Failure> {
        Ok(Reply(self.0.send()?))
    }

    /// Asks for a `T`. An answer that does not fit gets one repair call.
    ///
    /// If that does not fit either, the failure is `invalid_output`.
    pub fn answer<T: DeserializeOwned + JsonSchema>(&self) -> Result<T, Failure> {
        self.0.expect_json(&schema_for_a_model::<T>());
        decode(&self.fitting_text()?)
    }

    /// Like [`answer`](Self::answer), for this run's own output schema.
    pub fn answer_as_output(&self) -> Result<RawJson, Failure> {
        self.expect_output().fitting_text().map(RawJson)
    }

    fn fitting_text(&self) -> Result<String, Failure> {
        let mut reply = self.send()?;
        if let Some(fault) = reply.fault() {
            let repair = format_args!(
                "That does not fit the schema: {fault}. Reply with the corrected JSON alone."
            );
            reply = self.reply(&reply).user(repair).send()?;
        }
        match reply.fault() {
            None => Ok(reply.text()),
            cause => Err(Failure { code: "invalid_output".to_owned(), cause }),
        }
    }
}

impl Reply {
    /// What the model wrote.
    pub fn text(&self) -> String {
        self.0.text()
    }

    /// Why the text does not fit the expected schema, in words fit to send back to the model.
    pub fn fault(&self) -> Option<String> {
        self.0.fault()
    }

    /// The tools that the model asks for, in order.
    pub fn tool_calls(&self) -> Vec<ToolCall> {
        let calls = self.0.tool_calls().into_iter();
        calls
            .map(|host::ToolCall { id, name, arguments }| ToolCall { id, name, arguments })
            .collect()
    }
}
