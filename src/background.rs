//! Threads that the caller need not wait for.

use std::thread;

use crossbeam_channel::{Receiver, bounded};
use tracing::Span;

/// What `work` logs is under the caller's span. The channel gives its result, or disconnects if it panics.
pub fn spawn<T: Send + 'static>(work: impl FnOnce() -> T + Send + 'static) -> Receiver<T> {
    let ((sender, result), span) = (bounded(1), Span::current());
    thread::spawn(move || drop(sender.send(span.in_scope(work))));
    result
}
