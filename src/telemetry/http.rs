//! `/metrics`, `/healthz` and `/readyz`.

use std::{io, net::SocketAddr, sync::Arc};

use axum::{
    Router,
    extract::State,
    http::{StatusCode, header::CONTENT_TYPE},
    response::IntoResponse,
    routing::get,
};
use tokio::{net::TcpListener, runtime::Handle};

use super::{Metrics, Telemetry};

/// Serves in the background, and returns the address that was bound.
pub fn serve(telemetry: Arc<Telemetry>, address: &str, runtime: &Handle) -> io::Result<SocketAddr> {
    let listener = runtime.block_on(TcpListener::bind(address))?;
    let bound = listener.local_addr()?;
    let routes =
        Router::new().route("/metrics", get(metrics)).route("/healthz", get(healthy)).route("/readyz", get(ready));
    runtime.spawn(axum::serve(listener, routes.with_state(telemetry)).into_future());
    Ok(bound)
}

async fn metrics(State(telemetry): State<Arc<Telemetry>>) -> impl IntoResponse {
    ([(CONTENT_TYPE, prometheus::TEXT_FORMAT)], telemetry.render())
}

async fn healthy(State(telemetry): State<Arc<Telemetry>>) -> (StatusCode, String) {
    verdict(telemetry.survey(Metrics::why_not_healthy, "needs no restart"))
}

async fn ready(State(telemetry): State<Arc<Telemetry>>) -> (StatusCode, String) {
    verdict(telemetry.survey(Metrics::why_not_ready, "ready"))
}

fn verdict((all_well, report): (bool, String)) -> (StatusCode, String) {
    (if all_well { StatusCode::OK } else { StatusCode::SERVICE_UNAVAILABLE }, report)
}
