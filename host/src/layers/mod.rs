//! The layers that a request passes, in their order.

mod deadline;
mod pins;

use std::sync::Arc;

use crate::layer::Layer;

/// The whole stack, outermost first. `added` are the program's own layers.
pub(crate) fn stack(added: Vec<Arc<dyn Layer>>) -> Vec<Arc<dyn Layer>> {
    // The program's layers come first, so that they see every request and every outcome.
    let mut stack = added;
    // Gives up at the caller's deadline.
    stack.push(Arc::new(deadline::Deadline));
    // Lets only pinned prompts through.
    stack.push(Arc::new(pins::PinnedPrompts));
    stack
}
