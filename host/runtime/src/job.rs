//! `Job`: an admitted task. It loads each input, opens the tree's journal store, and has the kernel run it.

use std::fmt;
use std::io::Read;
use std::path::PathBuf;
use std::sync::Arc;

use jiff::civil::Date;
use lazaret_engine::{blocking, try_blocking};
use lazaret_journal::{Claimed, TreeWriter};
use lazaret_kernel::{
    AdmittedJob, Availability, LoadedInput, RowStore, RunHandle, RunTicket, TreeStart, host_failed,
};

use crate::company_policy::today;
use crate::hooks::Hooks;
use crate::input::{Digests, InputBody};
use crate::{Code, Failure, Input, Report, RunId, Runtime, Size, Splitting};

/// An admitted task, ready for any number of inputs. Cloning it is cheap.
#[derive(Clone)]
pub struct Job(pub(crate) Arc<PreparedJob>);

pub(crate) struct PreparedJob {
    pub(crate) runtime: Runtime,
    pub(crate) admitted: AdmittedJob,
    pub(crate) hooks: Option<Hooks>,
    /// The tree that it resumes, if any.
    pub(crate) claimed: Option<Claimed>,
    /// The last day of the first exception to end, of those that it depends on.
    pub(crate) excused_until: Option<Date>,
}

impl Job {
    /// Runs the agent on one input, in a fresh sandbox. Dropping the future cancels the run.
    pub async fn run(&self, input: Input) -> Report {
        self.run_with(input, drop).await
    }

    /// Like [`run`](Self::run), but passes the run's handle to `on_start` just before the agent starts. The
    /// handle can watch the run, cancel it or give it children, then or later.
    ///
    /// `on_start` is not called for `read`, or for an input that fails before the agent starts.
    pub async fn run_with(&self, input: Input, on_start: impl FnOnce(RunHandle)) -> Report {
        self.admitted().run(self.loaded(input, None).await, on_start).await
    }

    /// Like [`run`](Self::run), with a front end's ticket, which sets the run's id and can refuse its calls.
    #[doc(hidden)]
    pub async fn run_with_ticket(&self, input: Input, ticket: Arc<RunTicket>) -> Report {
        self.admitted().run(self.loaded(input, Some(ticket)).await, drop).await
    }

    /// Whether its runs wait on a model, and so gain from more of them at once than there are cores.
    pub fn calls_a_model(&self) -> bool {
        self.admitted().needs().is_some_and(|needs| needs.model)
    }

    /// The inputs at `path`: the file, or every file under the folder in order of name.
    ///
    /// An mbox gives one for each message, unless it lies in a Maildir or its extension names another
    /// format. Whoever filled a folder is not trusted to point elsewhere, so a link inside it is not
    /// followed. Like anything else that cannot be read, it is an input that fails.
    pub fn walk(&self, path: impl Into<PathBuf>) -> impl Iterator<Item = Input> + Send + 'static {
        Input::walk(path.into(), self.input_size(), Splitting::Mailboxes)
    }

    /// The inputs in a stream, such as standard input: all of it, or each message if it is an mbox.
    ///
    /// A sender can make one mail look like an mbox, so use [`Input::document`] for a single mail.
    pub fn split(
        &self,
        source: &str,
        stream: impl Read + Send + 'static,
    ) -> impl Iterator<Item = Input> + Send + 'static {
        Input::split(source.to_owned(), stream, self.input_size(), Splitting::Mailboxes)
    }

    /// The size limit for one input.
    #[doc(hidden)]
    pub fn input_size(&self) -> Size {
        self.admitted().limits().input_size
    }

    /// Whether the job's agent or a descendant may make writes.
    #[doc(hidden)]
    pub fn may_write(&self) -> bool {
        self.admitted().grant().may_write()
    }

    /// Whether compiling the agent hit a time or memory limit. A later attempt may succeed.
    #[doc(hidden)]
    pub fn was_too_costly_to_compile(&self) -> bool {
        self.admitted().refusal().is_some_and(|refusal| refusal.code == Code::LimitExceeded)
    }

    /// Whether the job's models and tools are up, so that a front end should start a run now.
    #[doc(hidden)]
    pub fn availability(&self) -> Availability {
        self.0.runtime.breakers().availability(&self.admitted().grant().scope)
    }

    pub(crate) fn admitted(&self) -> &AdmittedJob {
        &self.0.admitted
    }

    /// Reads an input into memory, unless the job is refused anyway. This blocks.
    pub(crate) fn load(&self, mut input: Input) -> Input {
        if self.admitted().refusal().is_none() {
            input.load(self.input_size());
        }
        input
    }

    /// Reads an input, computes its digests and opens its journal store, ready for the kernel.
    pub(crate) async fn loaded(
        &self,
        mut input: Input,
        ticket: Option<Arc<RunTicket>>,
    ) -> LoadedInput {
        let ticket = ticket.unwrap_or_else(|| Arc::new(RunTicket::new(RunId::fresh(), None)));
        if !matches!(input.body, InputBody::Loaded(_)) {
            let (job, source) = (self.clone(), input.source.clone());
            let crashed = |_| Input::new(source, InputBody::Loaded(Err(host_failed())));
            input = blocking(move || job.load(input)).await.unwrap_or_else(crashed);
        }
        let store = self.open_store(ticket.id).await;
        let refusal = self.admitted().refusal().cloned().or_else(|| self.lapsed_exception());
        let documents = refusal.map_or_else(|| input.take_documents(self.input_size()), Err);
        let calls_out = self.admitted().needs().is_some_and(|needs| needs.model || needs.tools);
        let has_result_file = self.0.hooks.as_ref().is_some_and(|it| it.before_start.is_some());
        let needed =
            documents.as_ref().ok().filter(|_| calls_out || has_result_file || store.is_some());
        let Input { source, caveats, digests, has_failed_alone, .. } = input;
        let digests = digests.or_else(|| needed.map(|documents| Digests::of(documents)));
        let content_sha256 = digests.as_ref().map(|digests| digests.content);
        let digests = digests.filter(|_| documents.is_ok()).unwrap_or_default().documents;
        let start = TreeStart { ticket, store, source, content_sha256, has_failed_alone };
        LoadedInput { start, documents, digests, caveats }
    }

    /// A service keeps its jobs for longer than an exception may last.
    fn lapsed_exception(&self) -> Option<Failure> {
        let day = self.0.excused_until.filter(|day| *day < today())?;
        Some(Failure::new(
            Code::PermissionDenied,
            format!("it ran under an exception to a policy, which ended on {day}"),
        ))
    }

    async fn open_store(&self, tree: RunId) -> Option<Box<dyn RowStore>> {
        Some(Box::new(match (self.0.runtime.writer()?.clone(), self.0.claimed.clone()) {
            (Ok(writer), None) if self.admitted().spec().is_recorded => {
                let claiming = try_blocking(move || TreeWriter::claiming(writer, tree));
                claiming.await.unwrap_or_else(|error| TreeWriter::new(Err(error), None))
            }
            (writer, claimed) => TreeWriter::new(writer, claimed),
        }))
    }
}

impl fmt::Debug for Job {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Job")
            .field("agent", self.admitted().grant().name())
            .field("limits", self.admitted().limits())
            .finish_non_exhaustive()
    }
}
