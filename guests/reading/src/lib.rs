//! What the built-in readers share: their input, their answer, and how they hand parts back.

#![allow(missing_docs, reason = "internal to the readers, whose JSON is in docs/formats.md")]

mod flow;
mod handing;
mod part;
mod request;
mod tidy;

pub use flow::{Flow, fuses};
pub use handing::{Host, Label, Parts};
pub use part::{Address, Envelope, Image, Kind, Part, Unread, Warning, Warnings};
pub use request::Request;
pub use tidy::drop_invisible;
