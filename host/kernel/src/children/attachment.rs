//! Starts the job's own agent as a child of the host, on one attachment of the input.

use std::sync::Arc;

use lazaret_core::Failure;
use lazaret_core::shares::Share;

use super::supervisor::{CheckedChild, divided, start};
use crate::policy::{Child, ChildKey, Grant};
use crate::report::{Way, host_failed};
use crate::run::{Run, SharedDocument};

/// The child may use all the money and calls that the earlier attachments have left.
pub(crate) fn start_on_attachment(
    root: &Arc<Run>,
    grant: Grant,
    number: usize,
    attachment: SharedDocument,
) -> Result<Arc<Run>, Failure> {
    let request = Child { place: ChildKey::InTurn(0), ..Child::default() };
    let request =
        request.name(&format!("attachment {number}")).input(root.tree().job.spec.input.clone());
    let mut child = CheckedChild::new(root, &request, grant, None);
    child.handover.start.documents = vec![Arc::new(attachment)];
    start(root, Way::Branch, divided(vec![child], None, Share::Together))?
        .pop()
        .ok_or_else(host_failed)
}
