//! librdkafka settings for each kind of client: our defaults, then the user's, then what the promise rests on.

use std::{sync::Arc, time::Duration};

use rdkafka::{
    ClientConfig,
    config::{FromClientConfigAndContext, RDKafkaLogLevel},
    error::KafkaError,
};

use tokio::runtime::Handle;

use super::{
    Error,
    context::{AsClient, connect_soon},
    login::Login,
    while_trying,
};
use crate::{
    budget,
    config::{KafkaSpec, Problem, Settings},
};

/// What users may not set, and why.
const FIXED: [(&[&str], &str); 7] = [
    (&["bootstrap.servers", "metadata.broker.list"], "set `brokers` instead"),
    (&["group.id"], "the group is the pipeline's `name`"),
    (&["auto.offset.reset"], "offsets come from the table; use `start`, or `deltasift seek`"),
    (
        &["enable.auto.commit", "auto.commit.enable", "enable.auto.offset.store"],
        "offsets are committed only with their dead letters",
    ),
    (&["isolation.level"], "reading or settling uncommitted data would store aborted records or repeat dead letters"),
    (
        &["transactional.id", "enable.idempotence", "acks", "request.required.acks"],
        "dead letters are sent in transactions of deltasift's own",
    ),
    (
        &["enable.partition.eof", "allow.auto.create.topics", "check.crcs", "delivery.report.only.error"],
        "deltasift relies on its own value",
    ),
];

/// Ours, which a user may repeat.
const ALWAYS: [(&str, &str); 8] = [
    ("enable.auto.commit", "false"),
    ("enable.auto.offset.store", "false"),
    ("isolation.level", "read_committed"),
    ("enable.idempotence", "true"),
    ("acks", "all"),
    ("allow.auto.create.topics", "false"),
    ("check.crcs", "true"),
    ("delivery.report.only.error", "true"),
];

/// These say how to be a member, and only the client that is one gets them.
const MEMBERSHIP: [&str; 7] = [
    "group.protocol",
    "group.remote.assignor",
    "group.instance.id",
    "partition.assignment.strategy",
    "session.timeout.ms",
    "heartbeat.interval.ms",
    "max.poll.interval.ms",
];

/// Short, since the transaction of a killed instance blocks its successor until it times out.
const TRANSACTION_TIMEOUT: Duration = Duration::from_secs(7);

#[derive(Clone)]
pub struct Clients {
    pub brokers: String,
    options: Settings,
    login: Option<Arc<Login>>,
    /// The demo's broker, which cannot administer topics and gives its transaction markers no checksum.
    pub mock: bool,
}

impl Clients {
    pub fn new(spec: &KafkaSpec, runtime: &Handle) -> Result<Self, Problem> {
        let (brokers, mut options) = (spec.brokers.join(","), spec.options.clone());
        let login = Login::take_from(&mut options, &brokers, runtime)?;
        for (key, value) in options.iter() {
            let problem = |message: String| Problem::at(format!("kafka.options.{key}"), message);
            let short = key.strip_prefix("topic.").unwrap_or(key);
            if let Some((_, why)) =
                FIXED.iter().find(|(keys, _)| keys.contains(&short)).filter(|_| !ALWAYS.contains(&(key, value)))
            {
                return Err(problem(format!("`{key}` cannot be set")).help(*why));
            }
            // The error's own text is not used, as it repeats the value.
            match ClientConfig::new().set(key, value).create_native_config() {
                Err(KafkaError::ClientConfig(_, why, ..)) => {
                    return Err(problem(format!("librdkafka refuses `{key}`")).help(why));
                }
                Err(_) => return Err(problem(format!("`{key}` holds a NUL character"))),
                Ok(_) => (),
            }
        }
        Ok(Self { brokers, options, login, mock: false })
    }

    /// Makes a client, which has a token for as long as it lives if the log-in needs one.
    pub(super) fn start<T>(&self, config: &ClientConfig) -> Result<Arc<T>, Error>
    where
        T: AsClient + FromClientConfigAndContext<T::Context>,
    {
        let client =
            Arc::new(config.create_with_context(T::Context::default()).map_err(while_trying("start a client"))?);
        self.login.iter().try_for_each(|login| login.serve(&client))?;
        Ok(client)
    }

    /// As `start`, for a client that is about to be used, and whose own calls will report an outage.
    pub(super) fn connect<T>(&self, config: &ClientConfig) -> Result<Arc<T>, Error>
    where
        T: AsClient + FromClientConfigAndContext<T::Context>,
    {
        self.start::<T>(config).inspect(|client| connect_soon(client.as_client()))
    }

    /// For admin calls, and for offsets of `group`.
    pub(super) fn inspector(&self, group: &str) -> ClientConfig {
        let mut config = self.config(&[("fetch.wait.max.ms", "100")], false);
        config.set("group.id", group);
        config
    }

    pub(super) fn reader(&self, group: &str) -> ClientConfig {
        let [fetch, ahead, messages] = [budget::FETCH, budget::FETCHED_AHEAD / 1024, budget::FETCHED_AHEAD_MESSAGES]
            .map(|share| share.to_string());
        let defaults = [
            ("fetch.max.bytes", fetch.as_str()),
            ("queued.max.messages.kbytes", &ahead),
            ("queued.min.messages", &messages),
            // A message larger than a fetch still comes, whole.
            ("receive.message.max.bytes", "1100000000"),
            ("fetch.queue.backoff.ms", "2"),
            ("fetch.wait.max.ms", "100"),
        ];
        let mut config = self.config(&defaults, false);
        // librdkafka wants this no larger than `fetch.max.bytes`. It is meant for the publisher.
        config.remove("message.max.bytes");
        config.set("group.id", group).set("auto.offset.reset", "error").set("enable.partition.eof", "true");
        config.set("check.crcs", (!self.mock).to_string());
        config
    }

    /// With an `instance`, a second member of that name takes everything from the first, whatever the user's settings.
    pub(super) fn member(&self, group: &str, instance: Option<&str>) -> ClientConfig {
        let mut defaults = vec![("topic.metadata.refresh.interval.ms", "10000"), ("queued.min.messages", "1")];
        // Under the newer protocol these are the broker's to set.
        if instance.is_some() || !self.uses_consumer_protocol() {
            defaults.extend([
                ("partition.assignment.strategy", "cooperative-sticky"),
                ("session.timeout.ms", "10000"),
                ("heartbeat.interval.ms", "1000"),
            ]);
        }
        let mut config = self.config(&defaults, instance.is_none());
        config.set("group.id", group).set("auto.offset.reset", "latest");
        instance.map(|instance| config.set("group.instance.id", instance));
        config
    }

    pub(super) fn publisher(&self, id: &str, timeout: Duration, largest: usize) -> ClientConfig {
        let mut config = self.config(&[("compression.type", "lz4"), ("linger.ms", "2")], false);
        config.set("transactional.id", id).set("transaction.timeout.ms", timeout.as_millis().to_string());
        config.set("message.max.bytes", largest.clamp(1000, 1_000_000_000).to_string());
        config.set("batch.size", largest.clamp(1, 1_000_000).to_string());
        config.set("queue.buffering.max.kbytes", (largest / 1024 + 16_384).to_string());
        config
    }

    pub(super) fn uses_consumer_protocol(&self) -> bool {
        self.options.get("group.protocol") == Some("consumer")
    }

    pub(super) fn transaction_timeout(&self) -> Duration {
        self.options
            .get("transaction.timeout.ms")
            .and_then(|millis| millis.parse().ok())
            .map_or(TRANSACTION_TIMEOUT, Duration::from_millis)
    }

    fn config(&self, defaults: &[(&str, &str)], membership: bool) -> ClientConfig {
        let common = [
            ("client.id", "deltasift"),
            ("enable.metrics.push", "false"),
            ("retry.backoff.ms", "20"),
            ("reconnect.backoff.ms", "20"),
            ("reconnect.backoff.max.ms", "2000"),
        ];
        let options = self.options.iter().filter(|(key, _)| membership || !MEMBERSHIP.contains(key));
        let all = common
            .into_iter()
            .chain(defaults.iter().copied())
            .chain(options)
            .chain(ALWAYS)
            .chain([("bootstrap.servers", self.brokers.as_str())]);
        let mut config: ClientConfig = all.map(|(key, value)| (key.to_owned(), value.to_owned())).collect();
        config.set_log_level(if self.options.get("debug").is_some() {
            RDKafkaLogLevel::Debug
        } else {
            RDKafkaLogLevel::Info
        });
        config
    }
}
