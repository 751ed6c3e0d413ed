//! Builds a reply. The kernel chose its headers, and the agent's text can only be its body.

use lazaret_core::reply::ReplyHeaders;
use lazaret_kernel::CallId;
use lettre::Message;
use lettre::message::header::{ContentTransferEncoding, ContentType, HeaderName, HeaderValue};
use lettre::message::{Body, Mailbox as Address};

/// The Message-ID begins with the call's id, so that a reply in doubt can be found in the server's log.
pub(crate) fn compose(
    from: &Address,
    reply: &ReplyHeaders,
    text: &str,
    call: CallId,
) -> Result<Message, &'static str> {
    let to = reply.to.parse().map_err(|_| "the address to answer is not a valid mail address")?;
    let raw = |name, value: &str| {
        HeaderValue::new(HeaderName::new_from_ascii_str(name), value.to_owned())
    };
    let mut builder = Message::builder()
        .from(from.clone())
        .to(Address::new(None, to))
        .subject(&reply.subject)
        .message_id(Some(format!("<{call}@{}>", from.email.domain())))
        .raw_header(raw("Auto-Submitted", "auto-replied"))
        .raw_header(raw("X-Auto-Response-Suppress", "All"))
        .raw_header(raw("MIME-Version", "1.0"))
        .header(ContentType::TEXT_PLAIN);
    if let Some(id) = &reply.in_reply_to {
        builder = builder.in_reply_to(format!("<{id}>"));
    }
    if !reply.references.is_empty() {
        builder = builder.references(
            Vec::from_iter(reply.references.iter().map(|id| format!("<{id}>"))).join(" "),
        );
    }
    // Servers disagree on whether a lone carriage return ends a line, which could end the mail early.
    let text = text
        .replace("\r\n", "\n")
        .replace('\r', "\n")
        .replace(|it: char| it.is_control() && !"\n\t".contains(it), "");
    let body = Body::new_with_encoding(
        format!("{}\n", text.trim_end()),
        ContentTransferEncoding::QuotedPrintable,
    );
    body.ok().and_then(|body| builder.body(body).ok()).ok_or("the reply could not be built")
}
