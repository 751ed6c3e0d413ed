//! Splits an mbox into its messages as it is read. This is the only document format that the host parses.

use std::io::{self, BufRead, Read};

use crate::{Caveat, Size, Splitting};

/// Lines are read in pieces of at most this size, so that one long line cannot exhaust memory.
const PIECE: u64 = 64 << 10;

/// Enough for a byte order mark or a few blank lines, and then "From ".
pub(super) const START_LENGTH: usize = 12;

/// The headers that a message most often begins with.
const FIRST_HEADERS: [&str; 10] = [
    "return-path:",
    "received:",
    "delivered-to:",
    "from:",
    "to:",
    "date:",
    "subject:",
    "message-id:",
    "mime-version:",
    "x-",
];

/// A stream's messages, or the whole stream if it is not an mbox or is not to be split.
pub(super) struct Messages<R> {
    stream: R,
    limit: Size,
    splitting: Splitting,
    /// The first two lines of the next message.
    ahead: Option<Vec<u8>>,
    is_mbox: bool,
}

pub(super) struct Message {
    pub(super) bytes: Vec<u8>,
    pub(super) caveat: Option<Caveat>,
}

pub(super) fn may_begin_with(start: &[u8]) -> bool {
    start.get(..START_LENGTH).unwrap_or(start).windows(5).any(|five| five == b"From ")
}

/// Returns a caveat if a file that was taken as one input looks like an mbox of several messages.
pub(super) fn unsplit_caveat(bytes: &[u8]) -> Option<Caveat> {
    let bytes = Some(bytes).filter(|bytes| may_begin_with(bytes))?;
    let mut messages =
        Messages::new(bytes, Size(0), Splitting::Mailboxes).ok().filter(Messages::is_mbox)?;
    let message = "it looks like an mbox of several messages, and was taken as one input";
    messages.next().filter(|_| messages.has_more()).map(|_| Caveat::new("not_split", message))
}

/// Whether a line that was not accepted as a separator may still have been meant as one.
fn may_open_message(line: &[u8], next: &[u8]) -> bool {
    let starts_with = |name: &&str| {
        next.get(..name.len()).is_some_and(|it| it.eq_ignore_ascii_case(name.as_bytes()))
    };
    let is_bare = line.trim_ascii_end() == b"From";
    match line.starts_with(b"From ") {
        true => is_bare || FIRST_HEADERS.iter().any(starts_with),
        false => is_bare && FIRST_HEADERS.iter().any(starts_with),
    }
}

/// Whether `line` is a message separator. Many programs do not escape body lines that start with "From ", so
/// the rest must be a time and a year, just an address, or empty, and a header must follow. If the time has
/// seconds, a blank line may follow instead.
fn opens_message(line: &[u8], next: &[u8], splitting: Splitting) -> bool {
    let Some(rest) = line.strip_prefix(b"From ").map(<[u8]>::trim_ascii) else { return false };
    let is_bare = rest.is_empty() && splitting != Splitting::WithoutBareSeparators;
    let colons_in_time =
        rest.windows(3).filter(|three| matches!(three, [b'0'..=b'9', b':', b'0'..=b'9'])).count();
    let has_year = rest
        .split(|&byte| byte == b' ')
        .skip(3)
        .any(|word| word.len() == 4 && word.iter().all(u8::is_ascii_digit));
    let is_just_a_sender = !rest.contains(&b' ') && (rest == b"-" || rest.contains(&b'@'));
    let name = next.iter().position(|&byte| byte == b':').map(|colon| &next[..colon]);
    if name.is_some_and(|name| !name.is_empty() && name.iter().all(u8::is_ascii_graphic)) {
        return (colons_in_time > 0 && has_year) || is_just_a_sender || is_bare;
    }
    next.trim_ascii().is_empty() && colons_in_time == 2 && has_year
}

impl<R: BufRead> Messages<R> {
    pub(super) fn new(stream: R, limit: Size, splitting: Splitting) -> io::Result<Self> {
        let mut messages = Self { stream, limit, splitting, ahead: None, is_mbox: false };
        let (mut first, mut second) = (Vec::new(), Vec::new());
        let mut blank = Vec::new();
        while messages.read_line(&mut first)? > 0
            && first.trim_ascii().is_empty()
            && blank.len() < 4
        {
            blank.append(&mut first);
        }
        messages.read_line(&mut second)?;
        let unmarked = first.strip_prefix(b"\xef\xbb\xbf").unwrap_or(&first);
        messages.is_mbox =
            splitting != Splitting::Never && opens_message(unmarked, &second, splitting);
        messages.ahead = Some([blank, first, second].concat());
        Ok(messages)
    }

    pub(super) fn is_mbox(&self) -> bool {
        self.is_mbox
    }

    pub(super) fn has_more(&self) -> bool {
        self.ahead.is_some()
    }

    fn read_line(&mut self, line: &mut Vec<u8>) -> io::Result<usize> {
        line.clear();
        self.stream.by_ref().take(PIECE).read_until(b'\n', line)
    }

    fn finish(&mut self, mut message: Vec<u8>) -> io::Result<Option<Message>> {
        if !self.is_mbox {
            self.stream.by_ref().take(self.limit.0.saturating_add(1)).read_to_end(&mut message)?;
            return Ok(self.within_limit(unsplit_caveat(&message), message));
        }
        let (mut line, mut next) = (Vec::new(), Vec::new());
        let (mut starts_line, mut may_be_merged) = (message.ends_with(b"\n"), false);
        self.read_line(&mut line)?;
        while !line.is_empty() {
            self.read_line(&mut next)?;
            if starts_line && opens_message(&line, &next, self.splitting) {
                self.ahead = Some([line, next].concat());
                break;
            }
            may_be_merged |= starts_line && may_open_message(&line, &next);
            let quotes = line.iter().take_while(|&&byte| byte == b'>').count();
            let is_escaped = starts_line && quotes > 0 && line[quotes..].starts_with(b"From ");
            if message.len() <= self.limit.bytes() {
                message.extend(&line[usize::from(is_escaped)..]);
            }
            starts_line = line.ends_with(b"\n");
            std::mem::swap(&mut line, &mut next);
        }
        let doubt =
            "a line in it may be an mbox separator in an unknown form, so it may hold two messages";
        Ok(self.within_limit(may_be_merged.then(|| Caveat::new("may_be_merged", doubt)), message))
    }

    fn within_limit(&self, caveat: Option<Caveat>, bytes: Vec<u8>) -> Option<Message> {
        (bytes.len() <= self.limit.bytes()).then_some(Message { bytes, caveat })
    }
}

impl<R: BufRead> Iterator for Messages<R> {
    /// The inner `None` is a message that is larger than the limit.
    type Item = io::Result<Option<Message>>;

    fn next(&mut self) -> Option<Self::Item> {
        let start = self.ahead.take()?;
        Some(self.finish(start))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn split(stream: &str, limit: u64) -> Vec<Option<String>> {
        let messages = Messages::new(stream.as_bytes(), Size(limit), Splitting::Mailboxes).unwrap();
        messages
            .map(|message| message.unwrap().map(|it| String::from_utf8(it.bytes).unwrap()))
            .collect()
    }

    #[test]
    fn what_is_not_an_mbox_comes_back_as_it_is() {
        for stream in [
            "",
            "From here on\nNote: it is\n>From x",
            "Subject: a\n\nFrom a@b Tue Mar 3 08:15:00 2026\nTo: b\n",
        ] {
            assert_eq!(split(stream, 100), [Some(stream.to_owned())]);
        }
    }

    #[test]
    fn an_odd_separator_splits_or_gets_a_caveat() {
        let caveats = |separator: &str, splitting| -> Vec<bool> {
            let mbox =
                format!("From - Tue Mar  3 08:15:00 2026\nTo: a\n\n1\n\n{separator}To: b\n\n2\n");
            let messages = Messages::new(mbox.as_bytes(), Size(500), splitting).unwrap();
            messages.map(|it| it.unwrap().unwrap().caveat.is_some()).collect()
        };
        for separator in ["From \n", "From  \r\n"] {
            assert_eq!(caveats(separator, Splitting::Mailboxes), [false, false]);
            assert_eq!(caveats(separator, Splitting::WithoutBareSeparators), [true]);
        }
        for separator in ["From\n", "From MAILER-DAEMON\n", "From ana Tue Mar 3\n", "From \n\n"] {
            assert_eq!(caveats(separator, Splitting::Mailboxes), [true], "{separator}");
        }
        assert_eq!(caveats("From Ana\nTel: 1\n", Splitting::Mailboxes), [false]);
        assert_eq!(caveats("From \n", Splitting::Never), [true]);
    }

    #[test]
    fn any_messages_that_are_joined_come_apart_again() {
        const LINES: [&str; 8] = [
            "",
            "text",
            "From here on",
            "From 9:00 to 17:00",
            "Note: a",
            ">From deep",
            "From a@b 08:15:00",
            ">",
        ];
        let mut random = fastrand::Rng::with_seed(3);
        for _ in 0..500 {
            let (ending, limit) = (["\n", "\r\n"][random.usize(..2)], random.u64(60..200));
            let (mut mbox, mut messages) = (String::new(), Vec::new());
            for _ in 0..random.usize(1..5) {
                let mut message =
                    format!("From - Tue Mar  3 08:15:00 2026{ending}To: a@b{ending}{ending}");
                mbox += &message;
                for line in (0..random.usize(..10)).map(|_| LINES[random.usize(..LINES.len())]) {
                    let needs_escape = line.starts_with(">From") || line.starts_with("From a@b");
                    mbox += &format!("{}{line}{ending}", if needs_escape { ">" } else { "" });
                    message += &format!("{line}{ending}");
                }
                messages.push(Some(message).filter(|message| message.len() as u64 <= limit));
            }
            assert_eq!(split(&mbox, limit), messages, "{mbox}");
        }
    }
}
