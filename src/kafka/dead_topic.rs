//! Creating, checking and trimming the dead-letter topic.

use std::{
    collections::HashMap,
    sync::Arc,
    thread,
    time::{Duration, Instant},
};

use futures::executor::block_on;
use rdkafka::{
    Offset,
    admin::{AdminClient, AdminOptions, NewTopic, ResourceSpecifier, TopicReplication},
    error::{KafkaError, RDKafkaErrorCode},
};
use tracing::{info, warn};

use super::{Cluster, Error, Offsets, Resource, cluster::PATIENCE, context::Observer, partition_list, while_trying};
use crate::background;

/// Kafka's default limit on a message.
pub(super) const USUAL_LARGEST: usize = 1_048_588;
/// For the headers that a letter adds.
const HEADER_ROOM: usize = 64 << 10;

struct Admin(Option<Arc<AdminClient<Observer>>>);

impl Admin {
    fn client(&self) -> &AdminClient<Observer> {
        self.0.as_ref().expect("it is taken only when dropped")
    }

    /// Empty if they may not be read.
    fn settings(&self, topic: &str) -> Result<HashMap<String, String>, Error> {
        let answer = block_on(self.client().describe_configs([&ResourceSpecifier::Topic(topic)], &options()));
        let resources = answer.map_err(while_trying(format!("read the settings of `{topic}`")))?;
        Ok(resources
            .into_iter()
            .flatten()
            .flat_map(|resource| resource.entries)
            .filter_map(|entry| Some((entry.name, entry.value?)))
            .collect())
    }
}

impl Drop for Admin {
    fn drop(&mut self) {
        // The client waits up to 100 ms for its thread, which no one else needs to.
        let client = self.0.take();
        background::spawn(move || drop(client));
    }
}

fn options() -> AdminOptions {
    AdminOptions::new().request_timeout(Some(PATIENCE)).operation_timeout(Some(PATIENCE))
}

fn largest_message(settings: &HashMap<String, String>) -> usize {
    settings.get("max.message.bytes").and_then(|bytes| bytes.parse().ok()).unwrap_or(USUAL_LARGEST)
}

impl Cluster {
    /// Creates the topic if need be, checks that it keeps letters, and returns the largest that it takes.
    pub fn prepare_dead_letters(&self, topic: &str, sources: &[String]) -> Result<usize, Error> {
        let admin = self.admin()?;
        match self.topics(&[topic.to_owned()]) {
            Err(Error::NoSuchTopic(_)) => self.create(&admin, topic, sources)?,
            other => drop(other?),
        }
        let settings = admin.settings(topic)?;
        if settings.is_empty() {
            warn!(
                topic,
                "cannot read the dead-letter topic's settings; make sure that it is neither compacted nor expiring"
            );
        }
        if settings.get("cleanup.policy").is_some_and(|policy| policy.contains("compact")) {
            return Err(Error::Compacted(topic.to_owned()));
        }
        for key in ["retention.ms", "retention.bytes"] {
            if let Some(limit) = settings.get(key).filter(|limit| *limit != "-1") {
                warn!(
                    topic,
                    "the dead-letter topic has {key} = {limit}, so letters can expire before they are replayed"
                );
            }
        }
        Ok(largest_message(&settings))
    }

    /// Deletes for good everything before these offsets.
    pub fn delete_before(&self, offsets: &Offsets) -> Result<(), Error> {
        let list = partition_list(offsets.iter().map(|(partition, offset)| (partition, Offset::Offset(*offset))));
        let answer = block_on(self.admin()?.client().delete_records(&list, &options()));
        answer
            .and_then(|list| list.elements().iter().try_for_each(|entry| entry.error()))
            .map_err(while_trying("delete dead letters"))
            .map_err(|error| {
                offsets.keys().fold(error, |error, dead| error.needs("Delete", Resource::Topic, &dead.topic))
            })
    }

    fn create(&self, admin: &Admin, topic: &str, sources: &[String]) -> Result<(), Error> {
        let mut largest = USUAL_LARGEST;
        for source in sources {
            largest = largest.max(largest_message(&admin.settings(source)?));
        }
        let largest = (largest + HEADER_ROOM).min(i32::MAX as usize).to_string();
        let new = NewTopic::new(topic, -1, TopicReplication::Fixed(-1))
            .set("cleanup.policy", "delete")
            .set("max.message.bytes", &largest);
        let new = new.set("retention.ms", "-1").set("retention.bytes", "-1");
        let failed = |error| {
            while_trying(format!("create the dead-letter topic `{topic}`"))(error).needs(
                "Create",
                Resource::Topic,
                topic,
            )
        };
        match block_on(admin.client().create_topics([&new], &options())).map(|mut answers| answers.remove(0)) {
            Ok(Ok(_)) => info!(topic, "created the dead-letter topic"),
            Ok(Err((_, RDKafkaErrorCode::TopicAlreadyExists))) => (),
            Ok(Err((_, code))) => return Err(failed(KafkaError::AdminOp(code))),
            Err(error) => return Err(failed(error)),
        }
        // The brokers learn of it a moment after the controller.
        let started = Instant::now();
        while self.topics(&[topic.to_owned()]).is_err() && started.elapsed() < PATIENCE {
            thread::sleep(Duration::from_millis(10));
        }
        Ok(())
    }

    fn admin(&self) -> Result<Admin, Error> {
        Ok(Admin(Some(self.clients.connect(self.clients.inspector("").remove("group.id"))?)))
    }
}
