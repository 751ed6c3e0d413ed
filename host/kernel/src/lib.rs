//! Decides what each run may do, and is the only way from a guest to the outside.
//!
//! This crate has no HTTP, SQL, MCP, TOML or CEL code, and opens no file, socket or process. Its `clippy.toml`
//! enforces that. Each module below uses only those that are listed before it:
//!
//! 1. `report`: ids, results and failures.
//! 2. `policy`: what the operator allows, and what a run is granted.
//! 3. `store`: the rows that go to the journal.
//! 4. `run`: a run's state, with its taint, its handles and its money.
//! 5. `call`: the pipeline that every call to a model, a tool or a folder goes through.
//! 6. `children`: starting child agents.
//! 7. `plan`: the functions that a plan has, its failures, and the prompt of a model that writes one.
//! 8. `sandbox`: running a guest, and the imports that it can call.
//! 9. `launch`: admitting a job, and taking each input through it.
//!
//! Programs embed Lazaret through the `lazaret` crate. This one is not a stable API.

#![forbid(unsafe_code)]
#![allow(missing_docs, reason = "only Lazaret's own crates use it")]

mod by_name;
mod call;
mod children;
mod launch;
mod plan;
mod policy;
mod report;
mod run;
mod sandbox;
mod store;

pub use self::call::{
    Availability, BackendError, Breakers, FolderBackend, FolderRules, ModelBackend, ModelRequest,
    ModelTurn, OfferedTool, Outage, Permit, Prompt, ProviderState, ReadyFolder, ReadyModel,
    ReadyTool, Retry, Sent, SharedBreaker, Symptom, ToolBackend, ToolCall, ToolSession, Turn,
    Vision, VisionBackend, check_declared, result_too_large, takes_undeclared_arguments,
};
pub use self::children::{Branch, Race, RunHandle, code_for_a_parent};
pub use self::launch::{AdmittedJob, Kernel, LoadedInput, Needs};
pub use self::plan::stub_for;
pub use self::policy::{
    AgentBody, Approval, BackgroundPolicy, Child, ChildGroup, DEFAULT_SLOT, Definition, Document,
    FileDigests, Grant, Import, JobSpec, LogLine, MailboxPolicy, NO_BACKGROUND_POLICY, Narrowing,
    OcrMode, PlanFile, PlanSource, Policy, Question, Resumption, Signer, Signers, ToolRules,
    UnreadMode, Verifier, by_operator, check_can_race, check_race, checked_input, code_for,
    import_named, imports_for, refusal, table_name, through_ancestors,
};
pub use self::report::{
    Bookkeeping, CallId, Denial, Record, Report, RunId, Step, Verdict, Way, Winner, WrittenPlan,
    declared_failure, host_failed, input_too_large, refused_output, unix_ms,
};
pub use self::run::{
    BatchSignals, Checkpoint, Decision, HANDLE_PREFIX, Observer, Picture, Progress, RunTicket,
    TreeStart, TreeView,
};
pub use self::sandbox::{PlaybackResult, Sandbox, Tape, engine_version};
pub use self::store::{
    ApprovalAnswer, ApprovalVerdict, Bytes, CallRow, CallState, CallSummary, ChargeRow, ChildRow,
    Commit, DocumentRow, Event, Evidence, Exchange, GuestExit, History, JobRow, ListChange,
    ModelUsage, PRUNED, Page, PageChange, QuestionRow, QuotaCharge, QuotaClaim, QuotaFilter,
    QuotaRow, QuotaUsage, ResultRow, Row, RowStore, Rows, SharedQuotas, ShownDocument, ShownText,
    StoredRows, SummaryRow, TapeEnd, TapeStart, TranscriptRow, UNFINISHED,
};
