//! A view of the table's log that is kept current without holding its files in memory.

use std::{collections::BTreeMap, sync::Arc};

use arrow::{
    array::{AsArray, RecordBatch},
    datatypes::Int64Type,
};
use delta_kernel::{
    Engine, Snapshot, SnapshotRef,
    engine::arrow_data::EngineDataArrowExt,
    schema::{DataType, StructField, StructType},
};
use delta_kernel_engine::{DefaultEngineBuilder, executor::tokio::TokioMultiThreadExecutor};
use memchr::memmem;
use serde::Deserialize;

use super::{Error, Result};
use crate::store::Store;

const CHECKPOINT_INTERVAL: u64 = 100;

pub struct Table {
    pub store: Store,
    pub(super) engine: Arc<dyn Engine>,
    pub(super) snapshot: SnapshotRef,
    /// Every `txn` entry at the snapshot's version.
    pub(super) txns: BTreeMap<String, i64>,
    /// The ETag of that version's commit.
    pub(super) head: Option<String>,
}

pub(super) fn commit_name(version: u64) -> String {
    format!("_delta_log/{version:020}.json")
}

impl Table {
    /// `None` if there is no table yet.
    pub fn open(store: &Store) -> Result<Option<Self>> {
        if store.head(&commit_name(0))?.is_none() && latest_listed(store)?.is_none() {
            return Ok(None);
        }
        let executor = Arc::new(TokioMultiThreadExecutor::new(store.runtime.clone()));
        let engine: Arc<dyn Engine> =
            Arc::new(DefaultEngineBuilder::new(store.objects.clone()).with_task_executor(executor).build());
        // A listing that runs while others commit can miss one file and see the next. One that starts later has both.
        let snapshot = match Snapshot::builder_for(&store.url).build(&*engine) {
            Ok(snapshot) => snapshot,
            Err(_) => {
                Snapshot::builder_for(&store.url).at_version(latest_listed(store)?.unwrap_or(0)).build(&*engine)?
            }
        };
        let head = store.head(&commit_name(snapshot.version()))?.and_then(|commit| commit.e_tag);
        Ok(Some(Self { store: store.clone(), txns: read_txns(&snapshot, &*engine)?, engine, snapshot, head }))
    }

    pub fn version(&self) -> u64 {
        self.snapshot.version()
    }

    pub fn txn(&self, name: &str) -> Option<i64> {
        self.txns.get(name).copied()
    }

    pub fn txns(&self) -> &BTreeMap<String, i64> {
        &self.txns
    }

    /// Catches up with the log. With nothing new it costs two requests and no listing.
    pub fn refresh(&mut self) -> Result<()> {
        let head = self.store.head(&commit_name(self.version()))?;
        if head.as_ref().is_none_or(|commit| commit.e_tag != self.head) {
            return self.reload(head.is_some());
        }
        let (mut version, mut head, mut txns) = (self.version(), None, Vec::new());
        while let Some((commit, meta)) = self.store.get(&commit_name(version + 1))? {
            txns.extend(txns_in(&commit)?);
            (version, head) = (version + 1, meta.e_tag);
        }
        if version > self.version() {
            let snapshot = Snapshot::builder_from(self.snapshot.clone()).at_version(version).build(&*self.engine)?;
            self.confirm_identity(&snapshot)?;
            (self.snapshot, self.head) = (snapshot, head);
            self.txns.extend(txns);
        }
        Ok(())
    }

    /// Fails if the snapshot's commit is not there, as when the table's volume is away.
    pub fn confirm_present(&self) -> Result<()> {
        self.store.head(&commit_name(self.version()))?.map(drop).ok_or(Error::Replaced)
    }

    /// A commit can be seen a moment before its writer has synced it. After this, a power cut cannot take it back.
    pub fn make_durable(&self) -> Result<()> {
        Ok(self.store.sync_folder("_delta_log")?)
    }

    /// The commit that we stood on is gone or different. Log clean-up is the one harmless cause.
    fn reload(&mut self, overwritten: bool) -> Result<()> {
        let fresh = Self::open(&self.store)?.ok_or(Error::Replaced)?;
        self.confirm_identity(&fresh.snapshot)?;
        if overwritten {
            return Err(Error::Overwritten(self.version()));
        }
        if fresh.version() < self.version() {
            return Err(Error::Replaced);
        }
        *self = fresh;
        Ok(())
    }

    fn confirm_identity(&self, other: &Snapshot) -> Result<()> {
        let id = |snapshot: &Snapshot| snapshot.table_configuration().metadata().id().to_owned();
        if id(other) == id(&self.snapshot) { Ok(()) } else { Err(Error::Replaced) }
    }

    /// Writes a checkpoint if this version is due one, so that only its committer does.
    pub fn checkpoint_if_due(&mut self) -> Result<()> {
        let interval = self.snapshot.table_properties().checkpoint_interval.map_or(CHECKPOINT_INTERVAL, u64::from);
        let behind = self.version() - self.snapshot.log_segment().checkpoint_version.unwrap_or(0);
        // The second case is a committer that died first.
        if self.version().is_multiple_of(interval) || behind >= 2 * interval {
            self.snapshot = self.snapshot.checkpoint(&*self.engine, None)?.1;
        }
        Ok(())
    }

    /// At least this many of the table's rows, if it has them.
    pub fn sample(&self, rows: usize) -> Result<Vec<RecordBatch>> {
        let scan = self.snapshot.clone().scan_builder().build()?;
        Ok(scan
            .execute(self.engine.clone())?
            .take(rows)
            .map(|rows| rows?.try_into_record_batch())
            .collect::<Result<_, _>>()?)
    }

    /// The time in milliseconds and the `userMetadata` of recent commits, newest first.
    pub fn history(&self, most: usize) -> impl Iterator<Item = Result<(u64, i64, Option<String>)>> {
        #[derive(Deserialize)]
        #[serde(rename_all = "camelCase")]
        struct Info {
            timestamp: i64,
            user_metadata: Option<String>,
        }
        (0..=self.version()).rev().take(most).map_while(|version| {
            let commit = self.store.get(&commit_name(version)).transpose()?;
            let info = commit.map_err(Error::from).and_then(|(commit, _)| actions::<Info>(&commit, "commitInfo"));
            Some(info.map(|info| {
                info.into_iter().next().map_or((version, 0, None), |info| (version, info.timestamp, info.user_metadata))
            }))
        })
    }
}

fn latest_listed(store: &Store) -> Result<Option<u64>> {
    Ok(store.list("_delta_log")?.iter().filter_map(|name| name.strip_suffix(".json")?.parse().ok()).max())
}

/// Reads all `txn` entries in one pass. The kernel's own call replays the log once for each.
fn read_txns(snapshot: &Snapshot, engine: &dyn Engine) -> Result<BTreeMap<String, i64>> {
    let txn = StructType::try_new([
        StructField::nullable("appId", DataType::STRING),
        StructField::nullable("version", DataType::LONG),
    ])?;
    let schema = Arc::new(StructType::try_new([StructField::nullable("txn", txn)])?);
    let mut txns = BTreeMap::new();
    for actions in snapshot.log_segment().read_actions(engine, schema)? {
        let batch = actions?.actions.try_into_record_batch()?;
        let txn = batch.column(0).as_struct();
        for (name, version) in txn.column(0).as_string::<i32>().iter().zip(txn.column(1).as_primitive::<Int64Type>()) {
            // The newest comes first.
            if let Some((name, version)) = name.zip(version).filter(|(name, _)| !txns.contains_key(*name)) {
                txns.insert(name.to_owned(), version);
            }
        }
    }
    Ok(txns)
}

fn txns_in(commit: &[u8]) -> Result<impl Iterator<Item = (String, i64)> + use<>> {
    #[derive(Deserialize)]
    #[serde(rename_all = "camelCase")]
    struct Txn {
        app_id: String,
        version: i64,
    }
    Ok(actions::<Txn>(commit, "txn")?.into_iter().map(|txn| (txn.app_id, txn.version)))
}

/// The actions of one kind in a commit file.
fn actions<T: for<'de> Deserialize<'de>>(commit: &[u8], kind: &str) -> Result<Vec<T>> {
    let read = |line| {
        serde_json::from_slice::<serde_json::Value>(line)?
            .get(kind)
            .filter(|action| !action.is_null())
            .map(T::deserialize)
            .transpose()
    };
    let lines = commit.split(|byte| *byte == b'\n').filter(|line| memmem::find(line, kind.as_bytes()).is_some());
    Ok(lines.filter_map(|line| read(line).transpose()).collect::<Result<_, _>>().map_err(delta_kernel::Error::from)?)
}
