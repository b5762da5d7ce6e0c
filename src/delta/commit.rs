//! One attempt to put the table's next version.

use std::sync::Arc;

use arrow::{
    array::{ArrayRef, Int64Array, MapBuilder, MapFieldNames, RecordBatch, StringArray, StringBuilder},
    error::ArrowError,
};
use chrono::Utc;
use delta_kernel::{
    DeltaResult, DeltaResultIterator, Engine, FileMeta, FilteredEngineData,
    committer::{CommitMetadata, CommitResponse, Committer, PublishMetadata},
    engine::{arrow_data::ArrowEngineData, arrow_utils::to_json_bytes},
    schema::{DataType, StructField, StructType},
    transaction::{CommitResult, Transaction},
};
use parking_lot::Mutex;

use super::{DataFile, ENGINE, Error, Layout, Result, Table, stats, table::commit_name};
use crate::store::Store;

pub struct Change<'a> {
    /// As `DESCRIBE HISTORY` shows it.
    pub operation: &'static str,
    pub files: Option<(&'a Layout, &'a [DataFile])>,
    pub txns: Vec<(String, i64)>,
    pub user_metadata: String,
}

#[must_use]
#[derive(Debug, PartialEq)]
pub enum Outcome {
    Committed,
    /// Another commit has the version, perhaps an earlier put of our own.
    Lost,
}

impl Table {
    /// Puts the version after the snapshot's, if it is absent. It compares nothing: that is the caller's job, on this
    /// same snapshot. After an error the commit may have landed, or may yet.
    pub fn commit(&mut self, change: Change<'_>) -> Result<Outcome> {
        let (committer, head) = self.committer();
        let info = RecordBatch::try_from_iter([(
            "userMetadata",
            Arc::new(StringArray::from(vec![change.user_metadata])) as ArrayRef,
        )])?;
        let info_schema = Arc::new(StructType::try_new([StructField::not_null("userMetadata", DataType::STRING)])?);
        let mut transaction = self.snapshot.clone().transaction(committer, &*self.engine)?;
        transaction = transaction
            .with_operation(change.operation.into())
            .with_engine_info(ENGINE)
            .with_commit_info(Box::new(ArrowEngineData::new(info)), info_schema);
        for (name, version) in &change.txns {
            transaction = transaction.with_transaction_id(name.clone(), *version);
        }
        if let Some((layout, files)) = change.files.filter(|(_, files)| !files.is_empty()) {
            transaction.add_files(Box::new(ArrowEngineData::new(describe(layout, files)?)));
            transaction = transaction.with_blind_append();
        }
        let outcome = self.put(transaction, &head)?;
        if outcome == Outcome::Committed {
            self.txns.extend(change.txns);
        }
        Ok(outcome)
    }

    /// Adds nullable columns, as `commit` does.
    pub(super) fn add_columns(
        &mut self,
        first: StructField,
        more: impl Iterator<Item = StructField>,
    ) -> Result<Outcome> {
        let (committer, head) = self.committer();
        let builder = more
            .fold(self.snapshot.clone().alter_table().add_column(first), |builder, field| builder.add_column(field));
        let transaction = builder
            .build(&*self.engine, committer)
            .map_err(|error| Error::Mismatch(format!("cannot add the new columns to the table: {error}")))?;
        self.put(transaction.with_engine_info(ENGINE), &head)
    }

    pub(super) fn committer(&self) -> (Box<dyn Committer>, Head) {
        let head = Head::default();
        (Box::new(PutIfAbsent { store: self.store.clone(), head: head.clone() }), head)
    }

    fn put<S>(&mut self, transaction: Transaction<S>, head: &Head) -> Result<Outcome> {
        match transaction.commit(&*self.engine)? {
            CommitResult::CommittedTransaction(committed) => {
                let snapshot = committed
                    .post_commit_snapshot()
                    .ok_or_else(|| delta_kernel::Error::generic("no snapshot after a commit"))?;
                (self.snapshot, self.head) = (snapshot.clone(), head.lock().take());
                Ok(Outcome::Committed)
            }
            CommitResult::ConflictedTransaction(_) => Ok(Outcome::Lost),
            CommitResult::RetryableTransaction(failed) => Err(failed.error.into()),
        }
    }
}

/// Where the committer leaves the ETag of what it put.
type Head = Arc<Mutex<Option<String>>>;

/// The kernel's own committer drops the ETag, which is how an overwritten commit is noticed.
struct PutIfAbsent {
    store: Store,
    head: Head,
}

impl Committer for PutIfAbsent {
    fn commit(
        &self,
        _: &dyn Engine,
        actions: DeltaResultIterator<'_, FilteredEngineData>,
        commit: CommitMetadata,
    ) -> DeltaResult<CommitResponse> {
        let bytes = to_json_bytes(actions)?;
        let file_meta =
            FileMeta::new(commit.published_commit_path()?, commit.in_commit_timestamp(), bytes.len() as u64);
        let Some(put) = self.store.create(&commit_name(commit.version()), bytes.into())? else {
            return Ok(CommitResponse::Conflict { version: commit.version() });
        };
        *self.head.lock() = put.e_tag;
        Ok(CommitResponse::Committed { file_meta })
    }

    fn is_catalog_committer(&self) -> bool {
        false
    }

    fn publish(&self, _: &dyn Engine, _: PublishMetadata) -> DeltaResult<()> {
        Ok(())
    }
}

/// The files as the kernel takes `add` actions.
fn describe(layout: &Layout, files: &[DataFile]) -> Result<RecordBatch, ArrowError> {
    let names = MapFieldNames { entry: "key_value".into(), key: "key".into(), value: "value".into() };
    let mut partitions = MapBuilder::new(Some(names), StringBuilder::new(), StringBuilder::new());
    for file in files {
        for (column, value) in layout.partitions.iter().zip(&file.partition) {
            partitions.keys().append_value(&column.physical_name);
            partitions.values().append_option(value.as_ref());
        }
        partitions.append(true)?;
    }
    let columns: [(&str, ArrayRef); 5] = [
        ("path", Arc::new(StringArray::from_iter_values(files.iter().map(DataFile::log_path)))),
        ("partitionValues", Arc::new(partitions.finish())),
        ("size", Arc::new(Int64Array::from_iter_values(files.iter().map(|file| file.bytes.cast_signed())))),
        ("modificationTime", Arc::new(Int64Array::from_value(Utc::now().timestamp_millis(), files.len()))),
        ("stats", stats::describe(layout, files)?),
    ];
    RecordBatch::try_from_iter(columns)
}
