//! The mbox splitter.

use std::io::Cursor;

use lazaret::{Input, Size, Splitting};

use crate::project_files;

pub(crate) fn seeds() -> Vec<Vec<u8>> {
    let mails = project_files("tests/released/0.1/desk/inbox");
    let separators = ["From ana@example.com Fri Jan  2 10:00:00 2026\n", "From - \r\n", "From \n"];
    let mailbox = |it: &str| {
        [it.as_bytes(), &mails[0], b"\n>From here\n\n", it.as_bytes(), &mails[1]].concat()
    };
    [&separators.map(mailbox)[..], &mails].concat()
}

/// The messages, with `None` for each that was refused.
fn split(data: &[u8], limit: usize, splitting: Splitting) -> Vec<Option<Vec<u8>>> {
    let limit = Size(limit as u64);
    let inputs = Input::split("-".to_owned(), Cursor::new(data.to_vec()), limit, splitting);
    inputs.map(|input| Some(input.into_documents(limit).0.ok()?.pop()?.1)).collect()
}

pub(crate) fn check(data: &[u8]) {
    if data.is_empty() {
        return;
    }
    assert_eq!(split(data, data.len(), Splitting::Never), [Some(data.to_vec())]);

    // Splitting loses nothing but the `>` that escapes a line.
    let messages = split(data, data.len(), Splitting::Mailboxes);
    let unescaped = |bytes: &[u8]| Vec::from_iter(bytes.iter().copied().filter(|&it| it != b'>'));
    let whole = Vec::from_iter(messages.iter().flat_map(|it| it.clone().unwrap()));
    assert_eq!(unescaped(&whole), unescaped(data));

    // A message past the limit fails alone.
    let limit = data.len() / 2;
    let expected = messages.into_iter().map(|it| it.filter(|bytes| bytes.len() <= limit));
    assert_eq!(split(data, limit, Splitting::Mailboxes), Vec::from_iter(expected));
}
