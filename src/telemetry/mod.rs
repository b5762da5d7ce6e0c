//! Metrics, the HTTP endpoints and logs.

mod http;
mod logs;
mod metrics;

pub use http::serve;
pub use logs::{LogFormat, start_logging};
pub use metrics::{Chore, Committed, Dependency, Metrics, Telemetry};
