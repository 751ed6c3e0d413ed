//! What the built-in readers share: their input, their answer, and how they hand parts back.

#![allow(
    missing_docs,
    reason = "internal to the readers, whose JSON is in docs/reference/formats.md"
)]

mod contrast;
mod flow;
mod handing;
mod links;
mod part;
mod pixels;
mod request;
mod strike;
mod symbols;
mod tidy;

pub use contrast::looks_the_same;
pub use flow::{Flow, RunStyle, fuses, hyperlink_in};
pub use handing::{Host, Label, Parts};
pub use links::Links;
pub use part::{
    Address, AuthenticationResults, Envelope, Image, Kind, Part, Unread, Verdict, Warning, Warnings,
};
pub use pixels::{
    MAX_PICTURES, MAX_PIXELS, PixelRequest, Sheet, hand_pixels, is_large_picture, scale_to_fit,
};
pub use request::Request;
pub use strike::Strikes;
pub use symbols::SymbolFont;
pub use tidy::drop_invisible;
