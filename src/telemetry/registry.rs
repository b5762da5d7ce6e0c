//! The pipelines of one process, as its endpoints show them.

use std::sync::Arc;

use parking_lot::Mutex;
use prometheus::{IntGauge, Opts, Registry, TextEncoder};

use super::Metrics;
use crate::config::Pipeline;

pub struct Telemetry {
    registry: Registry,
    pipelines: Mutex<Vec<Arc<Metrics>>>,
}

impl Default for Telemetry {
    fn default() -> Self {
        let build = Opts::new("deltasift_build_info", "Always 1.").const_label("version", env!("CARGO_PKG_VERSION"));
        let (registry, build) = (Registry::new(), IntGauge::with_opts(build).expect("the metric is well formed"));
        build.set(1);
        registry.register(Box::new(build)).expect("the registry is empty");
        #[cfg(target_os = "linux")]
        registry
            .register(Box::new(prometheus::process_collector::ProcessCollector::for_self()))
            .expect("its names are its own");
        Self { registry, pipelines: Mutex::default() }
    }
}

impl Telemetry {
    /// Each pipeline's name must be its own.
    pub fn add(&self, pipeline: &Pipeline) -> Arc<Metrics> {
        let metrics = Arc::new(Metrics::register(&self.registry, pipeline));
        self.pipelines.lock().push(metrics.clone());
        metrics
    }

    pub fn render(&self) -> String {
        TextEncoder::new().encode_to_string(&self.registry.gather()).expect("gathered metrics are well formed")
    }

    /// Whether no pipeline has any `trouble`, and a line about each.
    pub(super) fn survey(&self, trouble: fn(&Metrics) -> Option<String>, fine: &str) -> (bool, String) {
        let states: Vec<_> = self.pipelines.lock().iter().map(|one| (one.name.clone(), trouble(one))).collect();
        let lines = states.iter().map(|(name, trouble)| format!("{name}: {}\n", trouble.as_deref().unwrap_or(fine)));
        (states.iter().all(|(_, trouble)| trouble.is_none()), lines.collect())
    }
}
