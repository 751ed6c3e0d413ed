//! Reads a request's body within its limits, and parses multipart forms.

use std::time::Duration;

use axum::body::{Body, HttpBody};
use futures_util::StreamExt;
use lazaret::{Size, Timeout};
use lazaret_core::schema::OrderedJson;
use lazaret_core::text::excerpt;
use serde::de::DeserializeOwned;
use serde_json::Value;
use tokio::time::{Instant, timeout_at};

use crate::Service;
use crate::refusal::{Kind, Refusal};
use crate::tenant::Reservation;

const MAX_DOCUMENTS: usize = 256;
const MAX_JSON: Size = Size::mib(1);
const MAX_NAME: usize = 255;

/// A client that is slower than this, after its first `client_timeout`, is cut off.
const SLOWEST_BYTES_A_SECOND: f64 = 16_384.0;

#[derive(Default)]
pub(super) struct Form {
    pub(super) documents: Vec<(String, Vec<u8>)>,
    pub(super) input: Option<Value>,
    pub(super) schema: Option<OrderedJson>,
}

pub(super) fn too_large(limit: Size) -> Refusal {
    Kind::TooLarge.because(format_args!("the body is larger than the limit of {limit}"))
}

/// Refuses a declared length that cannot fit, before reading. Buffer space is reserved only as bytes
/// arrive, so a slow client cannot block others by declaring a large body.
pub(super) async fn read_body(
    body: Body,
    limit: Size,
    client_timeout: Duration,
    mut reservation: Option<&mut Reservation>,
) -> Result<Vec<u8>, Refusal> {
    let within_limit =
        |bytes: u64| if bytes <= limit.0 { Ok(bytes as usize) } else { Err(too_large(limit)) };
    let declared = within_limit(body.size_hint().lower())?;
    reservation.iter().try_for_each(|reservation| reservation.could_hold(declared))?;
    let (mut bytes, mut chunks) = (Vec::new(), body.into_data_stream());
    let started = Instant::now();
    loop {
        let earned = Duration::from_secs_f64(bytes.len() as f64 / SLOWEST_BYTES_A_SECOND);
        let next =
            timeout_at(Instant::now().min(started + earned) + client_timeout, chunks.next()).await;
        let next = next.map_err(|_| {
            Kind::TooSlow.because(format_args!(
                "the body stalled for {}, or came slower than 16 KiB a second",
                Timeout(client_timeout)
            ))
        })?;
        let Some(chunk) = next else { return Ok(bytes) };
        let chunk = chunk.map_err(|_| Kind::BadRequest.because("the body is cut short"))?;
        let length = within_limit((bytes.len() + chunk.len()) as u64)?;
        reservation.iter_mut().try_for_each(|reservation| reservation.hold(length))?;
        bytes.extend_from_slice(&chunk);
    }
}

/// Reads a small JSON object. Gives `None` if it is JSON of another shape.
pub(super) async fn json_body<T: DeserializeOwned>(
    service: &Service,
    body: Body,
) -> Result<Option<T>, Refusal> {
    let body = read_body(body, MAX_JSON, service.settings.serve.client_timeout.0, None).await?;
    Ok(Some(parse_json("the body", &body)?.to_value())
        .filter(Value::is_object)
        .and_then(|it| T::deserialize(it).ok()))
}

/// Reduces an uploaded name to its last component. As on the command line, agents never see folders.
pub(super) fn document_name(sent: Option<&str>) -> String {
    let last =
        sent.and_then(|name| name.rsplit(['/', '\\']).next()).filter(|name| !name.is_empty());
    let last = last.unwrap_or("-");
    // Truncate from the start, to keep the extension.
    last[last.ceil_char_boundary(last.len().saturating_sub(MAX_NAME))..].to_owned()
}

pub(super) fn parse_json(what: &str, bytes: &[u8]) -> Result<OrderedJson, Refusal> {
    if bytes.len() > MAX_JSON.bytes() {
        return Err(
            Kind::TooLarge.because(format_args!("{what} is larger than the limit of {MAX_JSON}"))
        );
    }
    let (text, _, is_malformed) = encoding_rs::UTF_8.decode(bytes);
    if is_malformed {
        return Err(Kind::InvalidInput.because(format_args!("{what} is not UTF-8")));
    }
    OrderedJson::parse(&text)
        .map_err(|error| Kind::InvalidInput.because(format_args!("{what} is not JSON: {error}")))
}

impl Form {
    pub(super) async fn parse(content_type: &str, body: Vec<u8>) -> Result<Self, Refusal> {
        let malformed = |error: multer::Error| {
            Kind::BadRequest
                .because(format_args!("the form is malformed: {}", excerpt(&error.to_string())))
        };
        let boundary = multer::parse_boundary(content_type).map_err(malformed)?;
        let whole = futures_util::stream::iter([Ok::<_, std::convert::Infallible>(body)]);
        let (mut parts, mut form) = (multer::Multipart::new(whole, boundary), Self::default());
        while let Some(part) = parts.next_field().await.map_err(malformed)? {
            let (name, file) =
                (part.name().unwrap_or_default().to_owned(), part.file_name().map(str::to_owned));
            let bytes = part.bytes().await.map_err(malformed)?;
            match name.as_str() {
                "input" | "schema" => {
                    let value = parse_json(&format!("`{name}`"), &bytes)?;
                    let is_repeated = match name.as_str() {
                        "input" => form.input.replace(value.to_value()).is_some(),
                        _ => form.schema.replace(value).is_some(),
                    };
                    if is_repeated {
                        return Err(
                            Kind::BadRequest.because(format_args!("the form has `{name}` twice"))
                        );
                    }
                }
                _ if form.documents.len() == MAX_DOCUMENTS => {
                    return Err(Kind::TooLarge.because(format_args!(
                        "a form can have {MAX_DOCUMENTS} documents at most"
                    )));
                }
                // Browsers send this empty part when no file was chosen.
                _ if file.as_deref() == Some("") && bytes.is_empty() => {}
                _ if file.is_some() || name == "document" => {
                    form.documents.push((document_name(file.as_deref()), bytes.to_vec()));
                }
                other => {
                    return Err(Kind::BadRequest.because(format_args!(
                        "the form has a field `{}`; it takes files, `input` and `schema`, and the rest goes in the query",
                        excerpt(other)
                    )));
                }
            }
        }
        Ok(form)
    }
}
