//! Every metric. Labels come from the pipeline file and from fixed lists, never from a record.

use std::{sync::Arc, time::Duration};

use chrono::Utc;
use parking_lot::Mutex;
use prometheus::{
    Gauge, Histogram, HistogramOpts, IntCounter, IntCounterVec, IntGauge, IntGaugeVec, Opts, Registry, TextEncoder,
    core::Collector,
};

use crate::{
    config::{ColumnSpec, OnError, ParseSpec},
    parse::{Reason, Sign, Skip, Tally},
};

const COMMIT_SECONDS: [f64; 12] = [0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1.0, 2.5, 5.0, 10.0, 30.0, 120.0];

/// The metrics of one process.
pub struct Telemetry {
    registry: Registry,
    pipelines: Mutex<Vec<Arc<Metrics>>>,
}

#[derive(Debug, Clone, Copy)]
pub enum Dependency {
    Kafka,
    Store,
}

/// A part of upkeep.
#[derive(Debug, Clone, Copy)]
pub enum Chore {
    Checkpoint,
    Compact,
    Clean,
}

impl Chore {
    pub fn name(self) -> &'static str {
        ["checkpoint", "compact", "clean"][self as usize]
    }
}

/// What one commit added.
pub struct Committed<'a> {
    pub tally: &'a Tally,
    pub message_bytes: u64,
    pub files: u64,
    pub file_bytes: u64,
    pub took: Duration,
}

/// The metrics of one pipeline.
pub struct Metrics {
    name: String,
    columns: Vec<String>,
    records: IntCounterVec,
    rejections: IntCounterVec,
    skips: IntCounterVec,
    signs: IntCounterVec,
    rows: IntCounter,
    message_bytes: IntCounter,
    files: IntCounter,
    file_bytes: IntCounter,
    commits: IntCounter,
    commit_seconds: Histogram,
    last_commit: Gauge,
    dependencies: IntGaugeVec,
    upkeep_failing: IntGaugeVec,
    pub checkpoints: IntCounter,
    pub compacted_files: IntCounter,
    pub compacted_rows: IntCounter,
    pub deleted_objects: IntCounter,
    pub fetched: IntCounter,
    pub letters: IntCounter,
    pub conflicts: IntCounter,
    pub dropped: IntCounter,
    pub rebalances: IntCounter,
    pub unsettled: IntGauge,
    pub running: IntGauge,
    pub lag: IntGaugeVec,
}

impl Default for Telemetry {
    fn default() -> Self {
        let registry = Registry::new();
        #[cfg(target_os = "linux")]
        registry
            .register(Box::new(prometheus::process_collector::ProcessCollector::for_self()))
            .expect("the registry is empty");
        Self { registry, pipelines: Mutex::default() }
    }
}

impl Telemetry {
    /// Each pipeline's name must be its own.
    pub fn add(&self, name: &str, spec: &ParseSpec) -> Arc<Metrics> {
        let options =
            |metric: &str, help: &str| Opts::new(metric, help).namespace("deltasift").const_label("pipeline", name);
        let counter = |metric, help| self.register(IntCounter::with_opts(options(metric, help)));
        let counters = |metric, labels, help| self.register(IntCounterVec::new(options(metric, help), labels));
        let gauge = |metric, help| self.register(IntGauge::with_opts(options(metric, help)));
        let gauges = |metric, labels, help| self.register(IntGaugeVec::new(options(metric, help), labels));
        let commit_seconds = options("commit_duration_seconds", "Time from sealing a batch until the table has it.");
        let metrics = Arc::new(Metrics {
            name: name.to_owned(),
            columns: spec.columns.iter().map(|column| column.name.clone()).collect(),
            records: counters("records_total", &["outcome"], "Committed records: accepted, rejected or skipped."),
            rejections: counters(
                "rejections_total",
                &["reason", "column"],
                "Committed rejections. The column is empty if no one column is at fault.",
            ),
            skips: counters("skips_total", &["kind"], "Committed skips."),
            signs: counters(
                "column_signs_total",
                &["sign", "column"],
                "Nulls, on_error's actions and signs of drift in committed records.",
            ),
            rows: counter("rows_total", "Rows committed to the table."),
            message_bytes: counter("message_bytes_total", "Bytes in the values of committed messages."),
            files: counter("files_total", "Data files committed to the table."),
            file_bytes: counter("file_bytes_total", "Bytes in committed data files."),
            commits: counter("commits_total", "Batches committed to the table."),
            commit_seconds: self
                .register(Histogram::with_opts(HistogramOpts::from(commit_seconds).buckets(COMMIT_SECONDS.into()))),
            last_commit: self.register(Gauge::with_opts(options(
                "last_commit_timestamp_seconds",
                "When this instance last committed; 0 before it has.",
            ))),
            dependencies: gauges(
                "dependency_up",
                &["dependency"],
                "0 while calls to Kafka or the store are failing and being retried.",
            ),
            upkeep_failing: gauges("upkeep_failing", &["task"], "1 if this instance's last try at the task failed."),
            checkpoints: counter("checkpoints_total", "Checkpoints written."),
            compacted_files: counter("compacted_files_total", "Small files that compaction replaced."),
            compacted_rows: counter("compacted_rows_total", "Rows that compaction rewrote."),
            deleted_objects: counter("deleted_objects_total", "Expired data files and log entries deleted."),
            fetched: counter("fetched_messages_total", "Messages fetched, whether or not they were then committed."),
            letters: counter("dead_letters_total", "Dead letters published."),
            conflicts: counter(
                "commit_conflicts_total",
                "Races for a table version that this instance lost, and tried again.",
            ),
            dropped: counter(
                "dropped_batches_total",
                "Batches dropped and read again because a position in the table had moved.",
            ),
            rebalances: counter("rebalances_total", "Changes in this instance's partitions."),
            unsettled: gauge(
                "unsettled_outboxes",
                "Committed outboxes whose letters this instance has yet to publish.",
            ),
            running: gauge("running", "1 from the pipeline's first assignment until it stops."),
            lag: gauges(
                "lag_messages",
                &["topic", "partition"],
                "Offsets from the table's position to the end of each partition that this instance owns.",
            ),
        });
        metrics.start_at_zero(&spec.columns);
        self.pipelines.lock().push(metrics.clone());
        metrics
    }

    pub fn render(&self) -> String {
        TextEncoder::new().encode_to_string(&self.registry.gather()).expect("gathered metrics are well formed")
    }

    /// Whether every pipeline is ready, and a line about each.
    pub fn readiness(&self) -> (bool, String) {
        let states: Vec<_> =
            self.pipelines.lock().iter().map(|metrics| (metrics.name.clone(), metrics.trouble())).collect();
        let lines = states.iter().map(|(name, trouble)| format!("{name}: {}\n", trouble.unwrap_or("ready")));
        (states.iter().all(|(_, trouble)| trouble.is_none()), lines.collect())
    }

    fn register<C: Collector + Clone + 'static>(&self, metric: prometheus::Result<C>) -> C {
        let metric = metric.expect("the metric is well formed");
        self.registry.register(Box::new(metric.clone())).expect("pipelines have different names");
        metric
    }
}

impl Metrics {
    pub fn committed(&self, commit: &Committed<'_>) {
        self.count(commit.tally);
        self.message_bytes.inc_by(commit.message_bytes);
        self.files.inc_by(commit.files);
        self.file_bytes.inc_by(commit.file_bytes);
        self.commits.inc();
        self.commit_seconds.observe(commit.took.as_secs_f64());
        self.last_commit.set(Utc::now().timestamp_millis() as f64 / 1000.0);
    }

    /// Returns whether it was up before.
    pub fn set_up(&self, dependency: Dependency, up: bool) -> bool {
        let gauge = self.dependency(dependency);
        let was_up = gauge.get() == 1;
        gauge.set(up.into());
        was_up
    }

    pub fn set_failing(&self, chore: Chore, failing: bool) {
        self.upkeep_failing.with_label_values(&[chore.name()]).set(failing.into());
    }

    fn dependency(&self, dependency: Dependency) -> IntGauge {
        self.dependencies.with_label_values(&[["kafka", "store"][dependency as usize]])
    }

    fn trouble(&self) -> Option<&'static str> {
        let checks = [
            (self.running.clone(), "not running"),
            (self.dependency(Dependency::Kafka), "Kafka is failing"),
            (self.dependency(Dependency::Store), "the store is failing"),
        ];
        checks.into_iter().find(|(gauge, _)| gauge.get() == 0).map(|(_, trouble)| trouble)
    }

    fn count(&self, tally: &Tally) {
        for (outcome, count) in
            [("accepted", tally.accepted), ("rejected", tally.rejected_total()), ("skipped", tally.skipped_total())]
        {
            self.records.with_label_values(&[outcome]).inc_by(count);
        }
        self.rows.inc_by(tally.rows);
        for ((reason, column), count) in &tally.rejected {
            self.rejections.with_label_values(&[reason.name(), self.column(*column)]).inc_by(*count);
        }
        for why in Skip::ALL {
            self.skips.with_label_values(&[why.name()]).inc_by(tally.skipped(*why));
        }
        for column in (0..self.columns.len()).map(Some).chain([None]) {
            for (sign, count) in
                Sign::ALL.iter().map(|sign| (sign, tally.signs(column, *sign))).filter(|(_, count)| *count > 0)
            {
                self.signs.with_label_values(&[sign.name(), self.column(column)]).inc_by(count);
            }
        }
    }

    fn column(&self, column: Option<usize>) -> &str {
        column.map_or("", |column| &self.columns[column])
    }

    /// A series that first appears at 5 hides that jump from `increase`, so those that can occur exist from the start.
    fn start_at_zero(&self, columns: &[ColumnSpec]) {
        self.count(&Tally::default());
        [Chore::Checkpoint, Chore::Compact, Chore::Clean].into_iter().for_each(|chore| self.set_failing(chore, false));
        self.set_up(Dependency::Kafka, true);
        self.set_up(Dependency::Store, true);
        Reason::ALL.iter().for_each(|reason| drop(self.rejections.with_label_values(&[reason.name(), ""])));
        self.signs.with_label_values(&[Sign::UnknownField.name(), ""]);
        for column in columns {
            let checked =
                column.min.is_some() || column.max.is_some() || column.matches.is_some() || column.one_of.is_some();
            let reasons = [
                (Reason::InvalidValue, true),
                (Reason::BadQuote, column.from.is_none()),
                (Reason::MissingValue, column.required),
                (Reason::FailedCheck, checked),
                (Reason::InvalidJson, column.json),
            ];
            let signs = [
                (Sign::Null, true),
                (Sign::QuotedLineBreak, column.from.is_none()),
                (Sign::Warned, column.on_error == OnError::Warn),
                (Sign::Nulled, column.on_error == OnError::Null),
                (Sign::Filtered, column.on_error == OnError::Skip),
                (Sign::UnknownField, column.kind.is_nested()),
                (Sign::GreedyDelimiter, column.greedy),
            ];
            let reasons = reasons.map(|(reason, possible)| (&self.rejections, reason.name(), possible));
            for (counters, name, _) in reasons
                .into_iter()
                .chain(signs.map(|(sign, possible)| (&self.signs, sign.name(), possible)))
                .filter(|series| series.2)
            {
                counters.with_label_values(&[name, &column.name]);
            }
        }
    }
}
