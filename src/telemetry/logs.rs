//! Logs go to standard error. `RUST_LOG` chooses what is shown.

use std::io;

use tracing::Level;
use tracing_subscriber::{EnvFilter, filter::Targets, layer::SubscriberExt, util::SubscriberInitExt};

#[derive(Debug, Clone, Copy, clap::ValueEnum)]
pub enum LogFormat {
    Text,
    Json,
}

/// Libraries report through deltasift's errors. Their own events are never shown, as they can hold credentials.
pub fn start_logging(format: LogFormat, level: &str) {
    let filter = EnvFilter::try_from_default_env().unwrap_or_else(|_| EnvFilter::new(level));
    let ours = Targets::new().with_target("deltasift", Level::TRACE);
    let logger = tracing_subscriber::fmt()
        .with_env_filter(filter)
        .with_writer(io::stderr)
        .with_target(false)
        .log_internal_errors(false);
    match format {
        LogFormat::Text => logger
            .with_ansi(anstream::AutoStream::choice(&io::stderr()) != anstream::ColorChoice::Never)
            .finish()
            .with(ours)
            .init(),
        LogFormat::Json => logger.json().flatten_event(true).with_span_list(false).finish().with(ours).init(),
    }
}
