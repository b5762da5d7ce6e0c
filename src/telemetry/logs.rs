//! Logs go to standard error. `RUST_LOG` chooses what is shown.

use std::io;

use tracing_subscriber::EnvFilter;

#[derive(Debug, Clone, Copy, clap::ValueEnum)]
pub enum LogFormat {
    Text,
    Json,
}

/// By default only deltasift's own events at `level` are shown; its libraries report through its errors.
pub fn start_logging(format: LogFormat, level: &str) {
    let filter = EnvFilter::try_from_default_env().unwrap_or_else(|_| EnvFilter::new(format!("deltasift={level}")));
    let logger = tracing_subscriber::fmt()
        .with_env_filter(filter)
        .with_writer(io::stderr)
        .with_target(false)
        .log_internal_errors(false);
    match format {
        LogFormat::Text => {
            logger.with_ansi(anstream::AutoStream::choice(&io::stderr()) != anstream::ColorChoice::Never).init()
        }
        LogFormat::Json => logger.json().flatten_event(true).with_span_list(false).init(),
    }
}
