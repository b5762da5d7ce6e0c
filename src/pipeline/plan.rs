//! A pipeline file that has passed every check that needs no server.

use sha2::{Digest, Sha256};
use tokio::runtime::Handle;

use super::{Feed, Result};
use crate::{
    config::{Pipeline, Problem},
    delta::{Blueprint, Table},
    kafka::{Clients, Cluster},
    parse::{Destination, Parser},
    store::Store,
};

pub struct Plan {
    pub spec: Pipeline,
    pub clients: Clients,
    pub store: Store,
    pub(super) blueprint: Blueprint,
    /// Tells in the table's history which `[parse]` a commit was read with.
    pub(super) parse_hash: String,
}

impl Plan {
    pub fn new(spec: Pipeline, runtime: &Handle) -> Result<Self, Problem> {
        let parser = Parser::compile(&spec.parse, &Destination::partitioned(&spec.table.partition_by))?;
        Ok(Self {
            clients: Clients::new(&spec.kafka, runtime)?,
            store: Store::locate(&spec.table, runtime.clone())?,
            blueprint: Blueprint::new(parser.stored(), &spec.table, &fingerprint(spec.name.as_bytes())[..8])?,
            parse_hash: fingerprint(&serde_json::to_vec(&spec.parse).expect("the section is plain data")),
            spec,
        })
    }

    pub fn source(&self) -> Feed {
        Feed { name: self.spec.name.clone(), topics: self.spec.kafka.topics.to_vec() }
    }

    pub fn dead_letters(&self) -> Feed {
        Feed::of_dead_letters(&self.spec.name, self.spec.dead_letter_topic())
    }

    /// Creates or checks the topic, and returns the size of the largest message that it takes.
    pub(super) fn prepare_dead_letters(&self, cluster: &Cluster) -> Result<Option<usize>> {
        let prepare = || cluster.prepare_dead_letters(&self.spec.dead_letter_topic(), &self.spec.kafka.topics);
        Ok((!self.clients.mock).then(prepare).transpose()?)
    }

    /// A parser that also rejects what a table with these demands could not hold.
    pub fn parser(&self, destination: &Destination) -> Parser {
        Parser::compile(&self.spec.parse, destination).expect("it compiled before, and `not_null` cannot change that")
    }

    /// The parser that a replay would use now, or the error at which it would stop.
    pub fn parser_for(&self, table: Option<&Table>) -> Result<Parser> {
        table.iter().try_for_each(|table| table.confirm_fit(&self.blueprint))?;
        let known = table.and_then(|table| table.layout(&self.blueprint).ok()).map(|layout| layout.destination());
        Ok(self.parser(&known.unwrap_or_else(|| Destination::partitioned(&self.spec.table.partition_by))))
    }
}

/// The first 128 bits of SHA-256, in hex.
pub(super) fn fingerprint(bytes: &[u8]) -> String {
    Sha256::digest(bytes)[..16].iter().map(|byte| format!("{byte:02x}")).collect()
}
