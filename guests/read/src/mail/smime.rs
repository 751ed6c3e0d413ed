//! Takes the message out of an opaque S/MIME signature (RFC 5652). The signature is not checked.

use lazaret_reading::Unread;

const SIGNED_DATA: &[u8] = b"\x2a\x86\x48\x86\xf7\x0d\x01\x07\x02";
const CONSTRUCTED: u8 = 0x20;
const OBJECT_IDENTIFIER: u8 = 0x06;
const OCTET_STRING: u8 = 0x04;

/// The content is the run of octet strings that follows the last identifier before any other.
/// Streaming signers cut it into pieces and leave lengths open, so the tree is walked flat.
pub(crate) fn signed_content(mut der: &[u8]) -> Result<Vec<u8>, Unread> {
    let (mut content, mut is_signed) = (Vec::new(), None);
    while let Some((tag, length)) = header(&mut der) {
        let is_content = tag & !CONSTRUCTED == OCTET_STRING;
        if !is_content && !content.is_empty() {
            return Ok(content);
        }
        if tag & CONSTRUCTED == 0 {
            let value = der.split_off(..length).ok_or(Unread::Corrupt)?;
            if tag == OBJECT_IDENTIFIER && !*is_signed.get_or_insert(value == SIGNED_DATA) {
                return Err(Unread::Encrypted);
            }
            content.extend(if is_content { value } else { &[] });
        }
    }
    Err(Unread::Corrupt)
}

/// An open length reads as zero.
fn header(der: &mut &[u8]) -> Option<(u8, usize)> {
    let (&tag, &first) = (der.split_off_first()?, der.split_off_first()?);
    if first < 0x80 {
        return Some((tag, first.into()));
    }
    let mut digits = der.split_off(..usize::from(first & 0x7f))?.iter();
    Some((
        tag,
        digits.try_fold(0_usize, |length, &digit| {
            length.checked_mul(256)?.checked_add(digit.into())
        })?,
    ))
}
