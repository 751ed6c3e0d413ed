//! The grammar and help of the commands that work on the journal.

use std::path::PathBuf;
use std::time::{Duration, SystemTime};

use anyhow::Context;
use clap::{ArgGroup, Args, Subcommand};
use jiff::{Span, SpanRelativeTo, Timestamp};
use lazaret::RunId;
use lazaret::journal::{CallId, Head, Involvement};

const STATUSES: [&str; 8] = [
    "answered",
    "halted",
    "blocked",
    "failed",
    "cancelled",
    "suspended",
    "outcome_unknown",
    "unfinished",
];

const TIMES: &str =
    "A TIME is a date or a time in UTC (2026-03-01, 2026-03-01T08:15), or an age (90m, 12h, 30d).";

#[derive(Subcommand)]
pub(crate) enum Command {
    /// List past runs, newest first, with what they spent
    #[command(after_help = format!("{TIMES}\n\nExample:\n  lazaret runs --agent desk --status failed --since 7d"))]
    Runs(Runs),
    /// Draw one run's tree: what each agent was allowed, did and cost
    #[command(after_help = "Example:\n  lazaret show RUN --html run.html")]
    Show(Show),
    /// Check or export the audit
    #[command(subcommand)]
    Audit(Audit),
    /// Run a recorded run again from the journal alone, with no effect and at no cost
    #[command(after_help = "Example:\n  lazaret replay RUN --with new-build.wasm")]
    Replay(Replay),
    /// List the calls that wait for approval
    Approvals {
        /// Print a JSON line for each
        #[arg(long)]
        json: bool,
    },
    /// Let a waiting call through, once, and resume its run
    Approve(Answer),
    /// Refuse a waiting call, and resume its run
    Deny(Answer),
    /// Go on with a recorded run whose process died, or whose write has been settled
    Resume {
        /// The `run` of a result
        run: RunId,
        #[command(flatten)]
        resume: ResumeArgs,
    },
    /// Say what became of a write that was not confirmed
    #[command(after_help = "Example:\n  lazaret settle RUN.3 --done --result '{\"refund\": 7001}'")]
    Settle(Settle),
    /// Show how much of each tool's quotas is used, or reset a count
    #[command(
        after_help = "Examples:\n  lazaret quotas --tool refund --key 55107\n  lazaret quotas reset refund --key 55107"
    )]
    Quotas(Quotas),
    /// Remove old runs from the journal, suspended ones too
    #[command(after_help = format!("{TIMES}\n\nExample:\n  lazaret prune --before 90d"))]
    Prune {
        /// Remove those that started before this
        #[arg(long, visible_alias = "older-than", value_name = "TIME", value_parser = parse_time)]
        before: SystemTime,
    },
    /// Erase what was recorded of a run or a document, and keep the audit
    #[command(after_help = "Example:\n  lazaret erase --document inbox/ana.eml")]
    Erase(Erase),
}

// The filters that `runs` and `audit export` share.
#[derive(Args)]
pub(crate) struct Parts {
    /// Only the runs of this agent, whether it was the root or a child
    #[arg(long, value_name = "NAME")]
    pub(super) agent: Option<String>,
    /// Only the runs that called this tool, or tried to
    #[arg(long, value_name = "NAME")]
    tool: Option<String>,
    /// Only the runs with this digest of a component, plan, instructions, config, policy or document
    #[arg(long, value_name = "SHA256", value_parser = parse_digest)]
    digest: Option<String>,
}

#[derive(Args)]
pub(crate) struct Export {
    #[command(flatten)]
    pub(super) parts: Parts,
    /// Only the entries that were made then or later
    #[arg(long, value_name = "TIME", value_parser = parse_time)]
    pub(super) since: Option<SystemTime>,
    /// Only the entries that were made before then
    #[arg(long, value_name = "TIME", value_parser = parse_time)]
    pub(super) until: Option<SystemTime>,
}

#[derive(Args)]
pub(crate) struct Runs {
    #[command(flatten)]
    pub(super) parts: Parts,
    /// Only those with this status
    #[arg(long, value_parser = STATUSES)]
    pub(super) status: Option<String>,
    /// Only those that started then or later
    #[arg(long, value_name = "TIME", value_parser = parse_time)]
    pub(super) since: Option<SystemTime>,
    /// Only those that started before then
    #[arg(long, value_name = "TIME", value_parser = parse_time)]
    pub(super) until: Option<SystemTime>,
    /// Only those whose source, sender, subject or error has these words, where the journal keeps them
    #[arg(long, value_name = "WORDS")]
    pub(super) search: Option<String>,
    /// The most to list and add up
    #[arg(long, value_name = "N", default_value_t = 50)]
    pub(super) limit: u32,
    /// List and add up all of them
    #[arg(long, conflicts_with = "limit")]
    pub(super) all: bool,
    /// Print one JSON object
    #[arg(long)]
    pub(super) json: bool,
}

#[derive(Args)]
pub(crate) struct Show {
    /// The `run` of a result, or of one of its children
    pub(super) run: RunId,
    /// Print one JSON object
    #[arg(long)]
    pub(super) json: bool,
    /// Write one self-contained page, with a timeline
    #[arg(long, value_name = "FILE", conflicts_with = "json")]
    pub(super) html: Option<PathBuf>,
    /// Write the plan that this recorded run's model wrote to a new file
    #[arg(long, value_name = "FILE", conflicts_with_all = ["json", "html"])]
    pub(super) save_plan: Option<PathBuf>,
}

#[derive(Subcommand)]
pub(crate) enum Audit {
    /// Look for an entry that was edited, removed or moved, and print the head to keep elsewhere
    Verify {
        /// A head that this command printed earlier
        #[arg(long, value_name = "NUMBER:HASH")]
        head: Option<Head>,
        /// Print one JSON object
        #[arg(long)]
        json: bool,
    },
    /// Print each entry as a JSON line
    #[command(after_help = format!("{TIMES}\n\nExample:\n  lazaret audit export --agent clerk --since 7d"))]
    Export(Export),
}

#[derive(Args)]
pub(crate) struct Replay {
    /// The `run` of a result
    pub(super) run: RunId,
    /// Try this build in place of the component of the same name, or else of the root's
    #[arg(long, value_name = "NEW.wasm")]
    pub(super) with: Option<PathBuf>,
    /// The config whose signers that build must pass [default: the one that the run had]
    #[arg(long, value_name = "FILE", requires = "with")]
    pub(super) config: Option<PathBuf>,
    /// A company policy to keep to, besides /etc/lazaret/policy.toml and those in LAZARET_POLICY
    #[arg(long, value_name = "FILE")]
    pub(super) policy: Vec<PathBuf>,
    /// Print a JSON line even on a terminal
    #[arg(long)]
    pub(super) json: bool,
}

#[derive(Args)]
pub(crate) struct Answer {
    /// A call that `lazaret approvals` lists, or its run if only that call waits
    pub(super) call: String,
    #[command(flatten)]
    pub(super) resume: ResumeArgs,
}

#[derive(Args)]
pub(crate) struct ResumeArgs {
    /// The config file [default: the one that the run had, as it is now]
    #[arg(long, value_name = "FILE")]
    pub(super) config: Option<PathBuf>,
    /// A company policy to keep to, besides those that the run had
    #[arg(long, value_name = "FILE")]
    pub(super) policy: Vec<PathBuf>,
    /// The NATS server that counts the run's quotas, if a worker or `serve --nats` began it
    #[arg(long, value_name = "URL")]
    pub(super) nats: Option<String>,
    /// Print a JSON line even on a terminal
    #[arg(long)]
    pub(super) json: bool,
}

#[derive(Args)]
#[command(group = ArgGroup::new("finding").required(true))]
pub(crate) struct Settle {
    /// The call that the run's error or `lazaret show` names
    pub(super) call: CallId,
    /// It took effect, and is not to be made again
    #[arg(long, group = "finding")]
    pub(super) done: bool,
    /// It did not, so a resume makes it again
    #[arg(long, group = "finding")]
    pub(super) not_done: bool,
    /// What the tool would have answered
    #[arg(long, value_name = "JSON", conflicts_with = "not_done")]
    pub(super) result: Option<String>,
}

#[derive(Args)]
pub(crate) struct Quotas {
    #[command(subcommand)]
    pub(super) command: Option<QuotasCommand>,
    /// Only this tool's
    #[arg(long, value_name = "NAME")]
    pub(super) tool: Option<String>,
    /// Only the quota with this id
    #[arg(long, value_name = "ID", global = true)]
    pub(super) quota: Option<String>,
    /// Only the count for this value of `per`, such as an order's number
    #[arg(long, value_name = "VALUE", global = true, allow_hyphen_values = true)]
    pub(super) key: Option<String>,
    /// Use the counts that the workers on this NATS server share, and not the journal's
    #[arg(long, value_name = "URL", global = true)]
    pub(super) nats: Option<String>,
    /// With --nats, the config file [default: lazaret.toml, if there is one here]
    #[arg(long, value_name = "FILE", global = true)]
    pub(super) config: Option<PathBuf>,
    /// Print a JSON line for each quota
    #[arg(long, global = true)]
    pub(super) json: bool,
}

#[derive(Subcommand)]
pub(crate) enum QuotasCommand {
    /// Set a tool's counts back to zero, and note that in the audit
    Reset {
        /// The tool. All of its counts are reset, unless --quota or --key picks some
        #[arg(id = "TOOL")]
        tool: String,
    },
}

#[derive(Args)]
#[group(required = true, multiple = false)]
pub(crate) struct Erase {
    /// The `run` of a result
    pub(super) run: Option<RunId>,
    /// Every run that was given this file
    #[arg(long, value_name = "FILE")]
    pub(super) document: Option<PathBuf>,
    /// The same, for a file that you have only the digest of
    #[arg(long, value_name = "DIGEST")]
    pub(super) sha256: Option<String>,
}

impl From<Parts> for Involvement {
    fn from(Parts { agent, tool, digest }: Parts) -> Self {
        Self { agent, tool, digest }
    }
}

fn parse_digest(text: &str) -> anyhow::Result<String> {
    let digits = text.trim().trim_start_matches("sha256:").to_lowercase();
    let is_a_digest =
        (12..=64).contains(&digits.len()) && digits.chars().all(|it| it.is_ascii_hexdigit());
    is_a_digest.then_some(digits).context("write a SHA-256 digest, or at least its first 12 digits")
}

pub(crate) fn parse_time(text: &str) -> anyhow::Result<SystemTime> {
    let text = text.trim();
    let in_utc = || jiff::tz::Offset::UTC.to_timestamp(text.parse()?);
    let ago = || {
        let age =
            text.parse::<Span>().ok()?.to_duration(SpanRelativeTo::days_are_24_hours()).ok()?;
        SystemTime::now().checked_sub(Duration::try_from(age.abs()).ok()?)
    };
    text.parse::<Timestamp>()
        .or_else(|_| in_utc())
        .ok()
        .and_then(|time| SystemTime::try_from(time).ok())
        .or_else(ago)
        .context(TIMES)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_time_is_read_as_people_type_it() {
        let seconds = |text| {
            parse_time(text).unwrap().duration_since(SystemTime::UNIX_EPOCH).unwrap().as_secs()
        };
        assert_eq!(
            ["1970-01-02", "1970-01-02 00:01", "1970-01-02T00:01:00Z", "1970-01-02T01:00:00+01:00"]
                .map(seconds),
            [86_400, 86_460, 86_460, 86_400]
        );
        let hours = |text| parse_time(text).unwrap().elapsed().unwrap().as_secs() / 3_600;
        assert_eq!(["90m", "12h", "30d", "2 weeks", "1 day ago"].map(hours), [1, 12, 720, 336, 24]);
        assert!(["", "30", "soon", "1/2/2026"].iter().all(|text| parse_time(text).is_err()));
    }
}
