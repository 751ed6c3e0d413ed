//! Decides which files may be split into messages.
//!
//! An attacker can make a mail's body or an upload look like an mbox. Each part would then get a forged
//! sender and its own budget. So a file is never split on its content alone.

use std::path::Path;

use serde::{Deserialize, Serialize};

/// The extensions of formats that are not mbox. Any other, as in `INBOX.Sent`, may be an mbox.
const OTHER_FORMATS: &str = "\
    7z avif bin bmp bz2 csv dat doc docm docx dot dotm dotx eml emlx epub exe gif gz heic heif htm html \
    ical ics jpeg jpg js json jsonl key log md mht mhtml mime mov mp3 mp4 msg numbers odg odp ods odt oft \
    otp ots ott p7m p7s pages pdf png potx pps ppsx ppt pptm pptx ps rar rtf svg tar text tgz tif tiff \
    tnef tsv txt vcf vcs wav webp xhtml xls xlsb xlsm xlsx xlt xltx xml xps xz yaml yml zip";

/// Whether an mbox is split into its messages.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Splitting {
    /// Each file or stream is one input.
    Never,
    /// Each message of an mbox is an input.
    Mailboxes,
    /// Like `Mailboxes`, but a bare `From ` line is not a separator. This keeps the message numbers of a
    /// batch that version 0.1.0 began.
    WithoutBareSeparators,
}

impl Splitting {
    /// Turns splitting off if the file's extension names another format.
    pub(super) fn for_name(self, path: &Path) -> Self {
        let name = path.file_name().unwrap_or_default().to_string_lossy();
        let extension = name.trim_end_matches(['.', ' ']).rsplit_once('.').map(|(_, end)| end);
        let is_other = |end: &str| OTHER_FORMATS.split(' ').any(|it| it.eq_ignore_ascii_case(end));
        self.unless(extension.is_some_and(is_other))
    }

    pub(super) fn unless(self, is_forbidden: bool) -> Self {
        if is_forbidden { Self::Never } else { self }
    }
}

/// Whether a folder with these subfolders is a Maildir. Copies often lose the empty ones.
pub(super) fn is_maildir(has_folder: impl Fn(&str) -> bool) -> bool {
    ["cur", "new", "tmp"].into_iter().filter(|name| has_folder(name)).count() >= 2
}

/// Whether a file looks like a Maildir message from its path alone: it is directly in `cur` or `new`.
pub(super) fn is_named_like_a_delivery(path: &Path) -> bool {
    let is_in = |name| path.parent().is_some_and(|folder| folder.ends_with(name));
    (is_in("cur") || is_in("new")) && !path.to_string_lossy().ends_with("mbox")
}

/// Whether a folder is a Maildir, or the `cur`, `new` or `tmp` folder of one.
pub(super) fn belongs_to_a_maildir(folder: &Path) -> bool {
    let is_one = |folder: &Path| is_maildir(|name| folder.join(name).is_dir());
    let holds_deliveries = ["cur", "new", "tmp"].iter().any(|name| folder.ends_with(name));
    is_one(folder) || holds_deliveries && folder.parent().is_some_and(is_one)
}
