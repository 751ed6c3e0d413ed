use std::fmt;

/// Why an agent gave no answer. Only its code leaves the sandbox.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Failure {
    pub(crate) code: String,
    pub(crate) cause: Option<String>,
}

impl Failure {
    /// A failure with one of the codes listed in `#[agent(failures = [..])]`.
    ///
    /// The host reports any other code as `guest_failed`.
    pub fn new(code: &str) -> Self {
        Self { code: code.to_owned(), cause: None }
    }

    /// The code that the caller sees.
    pub fn code(&self) -> &str {
        &self.code
    }
}

impl fmt::Display for Failure {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.cause.as_ref().unwrap_or(&self.code))
    }
}

impl std::error::Error for Failure {}
