//! Keeps the lag gauges current on a thread of its own, so that they go on rising while commits are stuck.

use std::{
    sync::{Arc, Weak},
    thread,
    time::Duration,
};

use parking_lot::Mutex;
use tracing::{info, warn};

use crate::{
    background,
    config::Start,
    kafka::{Cluster, Offsets, Partition},
    telemetry::{Dependency, Metrics},
};

const EVERY: Duration = Duration::from_secs(1);

pub struct Lag {
    metrics: Arc<Metrics>,
    /// The table's offsets for our partitions, and the ends that were seen last.
    offsets: Mutex<(Offsets, Offsets)>,
}

impl Lag {
    /// The thread ends soon after the result is dropped.
    pub fn watch(cluster: Arc<Cluster>, metrics: Arc<Metrics>) -> Arc<Self> {
        let lag = Arc::new(Self { metrics, offsets: Mutex::default() });
        let weak = Arc::downgrade(&lag);
        background::spawn(move || poll(&weak, &cluster));
        lag
    }

    pub fn set_positions(&self, positions: Offsets) {
        let mut offsets = self.offsets.lock();
        for lost in offsets.0.keys().filter(|partition| !positions.contains_key(partition)) {
            _ = self.metrics.lag.remove_label_values(&labels(lost));
        }
        offsets.0 = positions;
        self.publish(&offsets);
    }

    fn publish(&self, (positions, ends): &(Offsets, Offsets)) {
        for (partition, position) in positions {
            self.metrics
                .lag
                .with_label_values(&labels(partition))
                .set(ends.get(partition).map_or(0, |end| (end - position).max(0)));
        }
    }
}

fn poll(lag: &Weak<Lag>, cluster: &Cluster) {
    let mut failing = false;
    while let Some(lag) = lag.upgrade() {
        let partitions: Vec<Partition> = lag.offsets.lock().0.keys().cloned().collect();
        match cluster.offsets(&partitions, Start::Latest) {
            Ok(ends) => {
                let mut offsets = lag.offsets.lock();
                offsets.1 = ends;
                lag.publish(&offsets);
                if std::mem::take(&mut failing) && !lag.metrics.set_up(Dependency::Kafka, true) {
                    info!("Kafka answers again");
                }
            }
            Err(error) => {
                failing = true;
                if lag.metrics.set_up(Dependency::Kafka, false) {
                    warn!("{error}; trying again");
                }
            }
        }
        drop(lag);
        thread::sleep(if partitions.is_empty() { EVERY / 4 } else { EVERY });
    }
}

fn labels(partition: &Partition) -> [String; 2] {
    [partition.topic.to_string(), partition.index.to_string()]
}
