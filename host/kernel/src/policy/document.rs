//! An input document, with its access labels and whether it is trusted.

use lazaret_core::Marking;

/// A document with labels, which decide the children that may be handed it.
///
/// Without an account it is withheld from a child that is restricted to accounts, unless it is shared.
#[must_use]
pub struct Document {
    #[doc(hidden)]
    pub name: String,
    #[doc(hidden)]
    pub bytes: Vec<u8>,
    pub(crate) marking: Marking,
    pub(crate) is_trusted: bool,
}

impl Document {
    /// A document with no labels.
    pub fn new(name: &str, bytes: impl Into<Vec<u8>>) -> Self {
        Self {
            name: name.to_owned(),
            bytes: bytes.into(),
            marking: Marking::default(),
            is_trusted: false,
        }
    }

    /// Sets the account that owns the document.
    pub fn account(mut self, account: &str) -> Self {
        self.marking.account = Some(account.to_owned());
        self
    }

    /// Sets the document's data classification.
    pub fn classification(mut self, classification: &str) -> Self {
        self.marking.classification = Some(classification.to_owned());
        self
    }

    /// Marks the document as shared by all accounts.
    pub fn shared(mut self) -> Self {
        self.marking.shared = true;
        self
    }

    /// Marks the content and the name as trusted, so that reading them taints no run.
    pub fn trusted(self) -> Self {
        Self { is_trusted: true, ..self }
    }
}

impl std::fmt::Debug for Document {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Document").field("name", &self.name).finish_non_exhaustive()
    }
}
