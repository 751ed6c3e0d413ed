//! Flags and moves mails, as the mailbox's `after` rules chose.

use lazaret_mail::{Filing, MailError};

use super::intake::{Intake, connected};
use super::ledger::{Entry, Progress, Stage};
use crate::service::RunMode;

fn filing_of(entry: &Entry) -> Option<(&Filing, &Progress)> {
    match entry.progress.as_ref()? {
        progress @ Progress { stage: Stage::Filing { filing, .. }, .. } => Some((filing, progress)),
        _ => None,
    }
}

/// The entry once its mail has been filed, or can no longer be.
pub(super) fn filed(entry: Entry) -> Entry {
    let waits =
        entry.progress.filter(|it| matches!(it.stage, Stage::Filing { then_waits: true, .. }));
    let progress =
        waits.map(|progress| Progress { stage: Stage::Running(RunMode::Recorded), ..progress });
    Entry { is_waiting: progress.is_some(), progress, ..entry }
}

/// Sends one command for all the mails that go the same way. Those with UIDs from before a renumbering are
/// left for a later review.
pub(super) async fn file_all(intake: &mut Intake, mut entries: Vec<Entry>) -> anyhow::Result<()> {
    entries.retain(|entry| {
        filing_of(entry).is_some_and(|(_, it)| it.uid_validity == intake.cursor.uid_validity)
    });
    while let Some(filing) = entries.first().and_then(filing_of).map(|(filing, _)| filing.clone()) {
        let group = Vec::from_iter(
            entries.extract_if(.., |it| filing_of(it).is_some_and(|(own, _)| *own == filing)),
        );
        let mut uids =
            Vec::from_iter(group.iter().filter_map(filing_of).map(|(_, progress)| progress.uid));
        uids.sort_unstable();
        match connected(&mut intake.imap)?.file(&uids, &filing).await {
            Err(error @ (MailError::Refused(_) | MailError::Setup(_))) => {
                tracing::warn!(
                    "mail of `{}` is left where it is, and is not flagged or moved: {error}",
                    intake.name
                );
            }
            filed => filed?,
        }
        intake
            .ledger
            .change(|ledger| group.into_iter().try_for_each(|entry| ledger.put(&filed(entry))))?;
    }
    Ok(())
}
