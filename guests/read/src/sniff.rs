//! Tells a file's format from its content.

use lazaret_reading::{Kind, Unread};

use crate::{mail, text};

const WINDOW: usize = 1_024;

pub(crate) enum Binary {
    Pdf,
    Zip,
    Gzip,
    /// The container of Outlook messages, old Office files and encrypted new ones.
    Compound,
    Tnef,
    /// Signed or encrypted with S/MIME.
    Signed,
    Rtf,
}

pub(crate) enum Textual {
    Mail,
    Mailbox,
    Html,
    Calendar,
    /// A person sees these as they are written, so only the label differs.
    Plain(Kind),
}

fn start_of(bytes: &[u8]) -> &[u8] {
    &bytes[..bytes.len().min(WINDOW)]
}

pub(crate) fn binary(bytes: &[u8]) -> Option<Binary> {
    // Viewers let a PDF begin with some rubbish, but a mail that quotes one is still a mail.
    let has_pdf_header =
        || start_of(bytes).windows(7).any(|window| matches!(window, b"%PDF-1." | b"%PDF-2."));
    let ends_as_pdf = || {
        memchr::memmem::find(&bytes[bytes.len().saturating_sub(WINDOW)..], b"startxref").is_some()
    };
    Some(match bytes {
        [b'P', b'K', 3, 4, ..] | [b'P', b'K', 5, 6, ..] => Binary::Zip,
        [0x1f, 0x8b, ..] => Binary::Gzip,
        [0xd0, 0xcf, 0x11, 0xe0, ..] => Binary::Compound,
        [0x78, 0x9f, 0x3e, 0x22, ..] => Binary::Tnef,
        [0x30, ..]
            if bytes[..bytes.len().min(16)]
                .windows(8)
                .any(|window| window == b"\x2a\x86\x48\x86\xf7\x0d\x01\x07") =>
        {
            Binary::Signed
        }
        _ if bytes.trim_ascii_start().starts_with(b"{\\rtf") => Binary::Rtf,
        _ if bytes.trim_ascii_start().starts_with(b"%PDF-") => Binary::Pdf,
        _ if ends_as_pdf()
            && has_pdf_header()
            && !mail::is_mail(bytes.trim_ascii_start(), false) =>
        {
            Binary::Pdf
        }
        _ => return None,
    })
}

/// The name and the content type settle only what the content leaves open.
pub(crate) fn textual(bytes: &mut [u8], name: &str, content_type: &str) -> Result<Textual, Unread> {
    let is_control =
        |byte: &&u8| byte.is_ascii_control() && !byte.is_ascii_whitespace() && **byte != 0x1b;
    let start = start_of(bytes);
    let is_binary = || start.iter().filter(is_control).count() * 32 > start.len().max(32);
    let is_picture = [&b"\xff\xd8\xff"[..], b"\x89PNG", b"GIF87a", b"GIF89a", b"%!PS"]
        .iter()
        .any(|magic| start.starts_with(magic));
    // A mail's parts may be binary, and its headers never are.
    if !mail::is_mail(start, false) && (is_picture || is_binary()) {
        return Err(Unread::Unsupported);
    }
    text::use_line_feeds(bytes);
    let content = bytes.trim_ascii();
    let opening = start_of(content).to_ascii_lowercase();
    let extension =
        name.rsplit_once('.').map(|(_, extension)| extension.to_lowercase()).unwrap_or_default();
    let claims = |extensions: &[&str], types: &[&str]| {
        extensions.contains(&extension.as_str()) || types.contains(&content_type)
    };
    let claims_mail =
        claims(&["eml"], &["message/rfc822", "message/global", "text/rfc822-headers"]);
    Ok(match () {
        () if content.is_empty() => return Err(Unread::Empty),
        () if mail::messages(content).nth(1).is_some() => Textual::Mailbox,
        () if mail::is_mail(content, claims_mail) => Textual::Mail,
        () if opening.starts_with(b"begin:vcalendar") => Textual::Calendar,
        () if is_html(
            &opening,
            claims(&["html", "htm"], &["text/html"]),
            claims(&["md", "markdown", "xml"], &[]),
        ) =>
        {
            Textual::Html
        }
        () if matches!(content, [b'<', .., b'>'])
            && (opening.starts_with(b"<?xml") || extension == "xml") =>
        {
            Textual::Plain(Kind::Xml)
        }
        () if matches!(
            content,
            [b'{', .., b'}'] | [b'[', b'{' | b'"' | b'\n' | b'\r' | b'[' | b'0'..=b'9', .., b']']
        ) =>
        {
            Textual::Plain(Kind::Json)
        }
        () if claims(&["csv"], &["text/csv"]) => Textual::Plain(Kind::Csv),
        () if claims(&["tsv"], &["text/tab-separated-values"]) => Textual::Plain(Kind::Tsv),
        () if claims(&["md", "markdown"], &["text/markdown"]) => Textual::Plain(Kind::Markdown),
        () => Textual::Plain(Kind::Text),
    })
}

fn is_html(opening: &[u8], claims_html: bool, claims_other_markup: bool) -> bool {
    const PAGE: [&str; 3] = ["!doctype", "html", "body"];
    const FRAGMENT: [&str; 13] = [
        "head", "meta", "title", "style", "script", "div", "p", "table", "span", "h1", "h2",
        "font", "center",
    ];
    let opening = String::from_utf8_lossy(opening);
    let tags = opening
        .split('<')
        .skip(1)
        .filter(|tag| !tag.starts_with(['?', '/']) && !tag.starts_with("!--"));
    let Some(first) = tags.into_iter().next() else { return claims_html };
    let name = first.split(['>', ' ', '\n', '\r', '\t', '/']).next().unwrap_or_default();
    let is_page = PAGE.contains(&name) && (name != "!doctype" || first.contains("html"));
    let is_fragment =
        FRAGMENT.contains(&name) && !claims_other_markup && !opening.starts_with("<?xml");
    claims_html || (opening.starts_with('<') && (is_page || is_fragment))
}

/// The charset that HTML or XML declares within itself. Having been readable as ASCII, it is not UTF-16.
pub(crate) fn own_charset(bytes: &[u8]) -> Option<String> {
    let opening = String::from_utf8_lossy(start_of(bytes)).to_ascii_lowercase();
    let (_, rest) = opening.split_once("charset=").or_else(|| opening.split_once("encoding="))?;
    let name =
        rest.trim_start_matches(['"', '\'']).split(['"', '\'', ' ', '>', ';', '/']).next()?;
    Some(name.to_owned()).filter(|name| !name.starts_with("utf-16"))
}
