//! Posting alerts, in order and on a thread of their own. The URL is a secret, and is in no error.

use std::{
    sync::Arc,
    thread,
    time::{Duration, Instant},
};

use crossbeam_channel::{Receiver, Sender, bounded};
use reqwest::{Client, StatusCode, header::RETRY_AFTER, redirect::Policy};
use serde_json::json;
use tokio::runtime::Handle;
use tracing::warn;

use crate::{background, config::AlertSpec, telemetry::Metrics};

const PATIENCE: Duration = Duration::from_secs(10);
const FIRST_PAUSE: Duration = Duration::from_millis(500);
const LONGEST_PAUSE: Duration = Duration::from_secs(60);
const GIVE_UP_AFTER: Duration = Duration::from_secs(3600);
/// Beyond this many, the oldest is dropped.
const MOST_WAITING: usize = 64;
/// How long a pipeline that has ended waits for its last alerts to be taken.
const LAST_CALL: Duration = Duration::from_secs(5);

pub struct Webhook(String);

pub struct Failure {
    pub cause: String,
    /// The least pause before another try, if one could succeed.
    retry_after: Option<Duration>,
}

impl Webhook {
    pub fn new(spec: &AlertSpec) -> Option<Self> {
        spec.webhook.url().map(|url| Self(url.to_owned()))
    }

    pub async fn post(&self, text: &str) -> Result<(), Failure> {
        let body = json!({ "text": text, "parse": "none", "link_names": false, "unfurl_links": false });
        let post = async {
            Client::builder().timeout(PATIENCE).redirect(Policy::none()).build()?.post(&self.0).json(&body).send().await
        };
        let response = post.await.map_err(|error| {
            // The causes beneath it may name the host.
            let cause = if error.is_timeout() { "it did not answer in time" } else { "it could not be reached" };
            Failure { cause: cause.into(), retry_after: Some(Duration::ZERO) }
        })?;
        let status = response.status();
        let passes =
            status.is_server_error() || [StatusCode::TOO_MANY_REQUESTS, StatusCode::REQUEST_TIMEOUT].contains(&status);
        let asked = response.headers().get(RETRY_AFTER).and_then(|seconds| seconds.to_str().ok()?.parse().ok());
        let retry_after = passes.then(|| Duration::from_secs(asked.unwrap_or(0)));
        if status.is_success() { Ok(()) } else { Err(Failure { cause: format!("it answered {status}"), retry_after }) }
    }
}

/// Takes alerts without ever blocking.
pub struct Outlet {
    queue: (Sender<String>, Receiver<String>),
    metrics: Arc<Metrics>,
    /// Ready when the thread has posted everything.
    posting: Receiver<()>,
}

impl Outlet {
    pub fn open(webhook: Webhook, metrics: &Arc<Metrics>, runtime: &Handle) -> Self {
        let queue = bounded::<String>(MOST_WAITING);
        let (texts, counted, runtime) = (queue.1.clone(), metrics.clone(), runtime.clone());
        let posting =
            background::spawn(move || texts.iter().for_each(|text| deliver(&webhook, &text, &counted, &runtime)));
        Self { queue, metrics: metrics.clone(), posting }
    }

    pub fn send(&self, text: String) {
        if self.queue.0.is_full() && self.queue.1.try_recv().is_ok() {
            self.metrics.webhook_failures.inc();
        }
        _ = self.queue.0.try_send(text);
    }
}

impl Drop for Outlet {
    fn drop(&mut self) {
        self.queue = bounded(0);
        _ = self.posting.recv_timeout(LAST_CALL);
    }
}

fn deliver(webhook: &Webhook, text: &str, metrics: &Metrics, runtime: &Handle) {
    let (started, mut pause) = (Instant::now(), FIRST_PAUSE);
    while let Err(Failure { cause, retry_after }) = runtime.block_on(webhook.post(text)) {
        metrics.webhook_failures.inc();
        let Some(least) = retry_after.filter(|_| started.elapsed() < GIVE_UP_AFTER) else {
            return warn!("the webhook did not take an alert, as {cause}; giving up");
        };
        warn!("the webhook did not take an alert, as {cause}; trying again");
        thread::sleep(pause.max(least).min(LONGEST_PAUSE));
        pause = LONGEST_PAUSE.min(2 * pause);
    }
}
