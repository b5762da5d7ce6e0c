//! How a pipeline is doing, as its gauges tell it.

use std::sync::atomic::Ordering::Relaxed;

use prometheus::{IntGauge, core::Collector};

use super::{Metrics, alerts::Alert};

#[derive(Debug, Clone, Copy)]
pub enum Dependency {
    Kafka,
    Store,
}

impl Dependency {
    pub const ALL: [Self; 2] = [Self::Kafka, Self::Store];

    pub fn in_words(self) -> &'static str {
        ["Kafka", "the store"][self as usize]
    }
}

/// A part of upkeep.
#[derive(Debug, Clone, Copy)]
pub enum Chore {
    Checkpoint,
    Compact,
    Clean,
}

impl Chore {
    pub const ALL: [Self; 3] = [Self::Checkpoint, Self::Compact, Self::Clean];

    pub fn name(self) -> &'static str {
        ["checkpoint", "compact", "clean"][self as usize]
    }
}

impl Metrics {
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

    /// The pipeline ended on a fault of deltasift's own.
    pub fn set_crashed(&self) {
        self.crashed.store(true, Relaxed);
    }

    pub(super) fn set_hung(&self, hung: bool) {
        self.hung.store(hung, Relaxed);
    }

    pub(super) fn set_firing(&self, alert: Alert, firing: bool) {
        self.alerts.with_label_values(&[alert.name()]).set(firing.into());
    }

    pub(super) fn outage(&self) -> Option<Dependency> {
        Dependency::ALL.into_iter().find(|dependency| self.dependency(*dependency).get() == 0)
    }

    pub(super) fn total_lag(&self) -> i64 {
        let families = self.lag.collect();
        families.iter().flat_map(|family| family.get_metric()).map(|series| series.get_gauge().get_value() as i64).sum()
    }

    pub(super) fn why_not_ready(&self) -> Option<String> {
        if self.alerts.with_label_values(&[Alert::Stopped.name()]).get() == 1 {
            Some("stopped".into())
        } else if self.rebalances.get() == 0 {
            Some("it has not joined its group".into())
        } else if self.running.get() == 0 {
            Some("it has ended".into())
        } else {
            self.outage().map(|dependency| format!("{} is failing", dependency.in_words()))
        }
    }

    /// Only what a restart can cure. An outage or a stop with a remedy would come back, and cost the other pipelines.
    pub(super) fn why_not_healthy(&self) -> Option<String> {
        let troubles = [(&self.crashed, "crashed"), (&self.hung, "hung")];
        troubles.into_iter().find(|(flag, _)| flag.load(Relaxed)).map(|(_, trouble)| trouble.into())
    }

    fn dependency(&self, dependency: Dependency) -> IntGauge {
        self.dependencies.with_label_values(&[["kafka", "store"][dependency as usize]])
    }
}
