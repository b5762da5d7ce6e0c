//! Keeps librdkafka's chatter out of the logs, and remembers the part of it that explains a failure.

use std::time::Duration;

use parking_lot::Mutex;
use rdkafka::{
    ClientContext,
    config::RDKafkaLogLevel,
    consumer::{BaseConsumer, ConsumerContext},
    error::{KafkaError, RDKafkaErrorCode},
    message::DeliveryResult,
    producer::ProducerContext,
};
use tracing::debug;

#[derive(Default)]
pub struct Observer {
    /// Why the last connection failed.
    pub cause: Mutex<Option<(RDKafkaErrorCode, String)>>,
    /// The first record that was not delivered.
    pub undelivered: Mutex<Option<KafkaError>>,
}

impl ClientContext for Observer {
    fn log(&self, _: RDKafkaLogLevel, facility: &str, message: &str) {
        debug!(facility, "librdkafka: {message}");
    }

    fn error(&self, error: KafkaError, reason: &str) {
        debug!("librdkafka: {error}: {reason}");
        if let Some(code) = error.rdkafka_error_code().filter(|code| *code != RDKafkaErrorCode::AllBrokersDown) {
            *self.cause.lock() = Some((code, reason.to_owned()));
        }
    }
}

impl ConsumerContext for Observer {}

impl ProducerContext for Observer {
    type DeliveryOpaque = ();

    fn delivery(&self, result: &DeliveryResult<'_>, (): ()) {
        if let Err((error, _)) = result {
            self.undelivered.lock().get_or_insert_with(|| error.clone());
        }
    }
}

/// Serves the logs and errors that wait on a consumer which fetches nothing through `poll`.
pub fn serve_events<C: ConsumerContext>(consumer: &BaseConsumer<C>) {
    // An event that the client handles itself also gives `None`, so one `None` does not mean that the queue is empty.
    for _ in 0..4 {
        while consumer.poll(Duration::ZERO).is_some() {}
    }
}

/// Closes a consumer without the 100 ms steps in which dropping it does.
pub fn close<C: ConsumerContext>(consumer: &BaseConsumer<C>) {
    if consumer.close_queue().is_ok() {
        while !consumer.closed() {
            consumer.poll(Duration::from_millis(1));
        }
    }
}
