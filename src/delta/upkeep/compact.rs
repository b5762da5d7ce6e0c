//! Merging one pipeline's small files. Other writers' files are left as their writers laid them out.

use std::{collections::HashMap, sync::Arc};

use arrow::{
    array::{ArrayRef, RecordBatch, StringArray},
    compute::cast,
};
use chrono::Utc;
use delta_kernel::{
    FileMeta, FilteredEngineData,
    engine::{
        arrow_conversion::TryFromArrow,
        arrow_data::{ArrowEngineData, EngineDataArrowExt},
    },
    scan::{StatsOptions, scan_row_schema},
    schema::StructType,
};
use serde_json::{Map, json};

use super::{
    Cancelled,
    merges::{self, MOST_INPUTS, SmallFile},
};
use crate::{
    delta::{
        Blueprint, Change, DataFile, Error, Layout, Outcome, Result, Table, features,
        parquet_file::{Encoder, ROW_GROUP_BYTES},
        partitions::Key,
    },
    failpoint,
    store::file_name,
};

/// Merges are committed together up to this much input.
const COMMIT_BYTES: u64 = 256 << 20;

/// The merges that one snapshot called for.
pub struct Compaction {
    encoder: Encoder,
    merges: Vec<Merge>,
}

struct Merge {
    partition: Key,
    inputs: Vec<SmallFile>,
}

/// What one commit did.
#[derive(Debug, Default)]
pub struct Compacted {
    pub inputs: u64,
    pub outputs: u64,
    pub rows: u64,
}

impl Compaction {
    /// `None` for a table whose files must stay as they are.
    pub fn plan(table: &mut Table, blueprint: &Blueprint) -> Result<Option<Self>> {
        if features::tracks_rows_or_clusters(&table.snapshot) {
            return Ok(None);
        }
        let Some(layout) = table.layout_of_files(blueprint)? else { return Ok(None) };
        let mut partitions: HashMap<Key, Vec<SmallFile>> = HashMap::new();
        table.for_each_file(StatsOptions::json_only(), |mut file| {
            let bytes = file.size.cast_unsigned();
            let is_ours = file_name(&file.path).starts_with(&layout.file_prefix);
            let fits = is_ours && merges::is_small(bytes, layout.target_bytes) && !file.dv_info.has_vector();
            if let Some(stats) = file.stats.filter(|_| fits) {
                let key = layout.partitions.iter().map(|column| file.partition_values.remove(&column.physical_name));
                let small = SmallFile {
                    path: file.path,
                    bytes,
                    rows: stats.num_records,
                    written_millis: file.modification_time,
                };
                partitions.entry(key.collect()).or_default().push(small);
            }
        })?;
        let (now, mut merges) = (Utc::now().timestamp_millis(), Vec::new());
        for (partition, files) in partitions {
            let planned = merges::plan(files, layout.target_bytes, now).into_iter();
            merges.extend(planned.map(|inputs| Merge { partition: partition.clone(), inputs }));
        }
        table.watched =
            merges.iter().flat_map(|merge| &merge.inputs).map(|file| file_name(&file.path).into()).collect();
        Ok(Some(Self { encoder: Encoder::new(&layout, &layout.schema)?, merges }))
    }

    /// Does and commits some of the merges. `None` when there are no more, or the table's rules have changed.
    pub fn step(&mut self, table: &mut Table, cancelled: Cancelled<'_>) -> Result<Option<Compacted>> {
        let (mut merges, mut outputs, mut inputs, mut bytes) = (Vec::new(), Vec::new(), 0, 0);
        table.refresh()?;
        if !table.accepts(&self.encoder.layout, &[]) {
            return Ok(None);
        }
        while let Some(merge) = self.merges.pop_if(|_| inputs < MOST_INPUTS && bytes < COMMIT_BYTES) {
            if !merge.is_live(table) {
                continue;
            }
            let Some(output) = self.rewrite(table, &merge, cancelled)? else { return Ok(None) };
            (inputs, bytes) =
                (inputs + merge.inputs.len(), bytes + merge.inputs.iter().map(|file| file.bytes).sum::<u64>());
            merges.push(merge);
            outputs.push(output);
        }
        if merges.is_empty() {
            return Ok(None);
        }
        failpoint::reach("merged");
        let layout = &self.encoder.layout;
        let commit = |table: &mut Table| {
            // What is left out is an orphan, unless an earlier put of ours landed after all.
            let live = merges.drain(..).zip(outputs.drain(..)).filter(|(merge, _)| merge.is_live(table));
            (merges, outputs) = live.collect();
            if merges.is_empty() || !table.accepts(layout, &outputs) {
                return Ok((Outcome::Committed, Compacted::default()));
            }
            let inputs = || merges.iter().flat_map(|merge| &merge.inputs);
            let (rows, outputs_count) = (inputs().map(|file| file.rows).sum(), outputs.len() as u64);
            let done = Compacted { inputs: inputs().count() as u64, outputs: outputs_count, rows };
            let change = Change {
                operation: "OPTIMIZE",
                files: Some((layout, &outputs)),
                replaces: Some(removals(table, layout, &merges)?),
                txns: Vec::new(),
                user_metadata: json!({ "merged": done.inputs, "into": done.outputs, "rewritten": rows }).to_string(),
            };
            Ok::<_, Error>((table.commit(change)?, done))
        };
        Ok(Some(table.until_won(commit)?.0))
    }

    fn rewrite(&self, table: &Table, merge: &Merge, cancelled: Cancelled<'_>) -> Result<Option<DataFile>> {
        let (encoder, schema) = (&self.encoder, &self.encoder.layout.schema);
        let locate =
            |file: &SmallFile| Ok(FileMeta::new(table.store.url.join(&file.path)?, file.written_millis, file.bytes));
        let inputs: Vec<_> = merge.inputs.iter().map(locate).collect::<Result<_, delta_kernel::Error>>()?;
        let wanted = Arc::new(StructType::try_from_arrow(schema.as_ref())?);
        let (mut file, mut group) = (encoder.file(&table.store, &merge.partition)?, None);
        for batch in table.engine.parquet_handler().read_parquet_files(&inputs, wanted, None)? {
            if cancelled() {
                return Ok(None);
            }
            let batch = batch?.try_into_record_batch()?;
            let mut open = group.take().map_or_else(|| encoder.row_group(), Ok)?;
            let columns = batch.columns().iter().zip(schema.fields());
            open.write(columns.map(|(array, field)| Ok(cast(array, field.data_type())?)))?;
            if open.encoded_bytes() < ROW_GROUP_BYTES { group = Some(open) } else { file.append(encoder.close(open)?)? }
        }
        group.into_iter().try_for_each(|last| file.append(encoder.close(last)?))?;
        let (output, upload) = file.close(&encoder.layout)?;
        if output.rows.cast_unsigned() != merge.inputs.iter().map(|file| file.rows).sum::<u64>() {
            return Err(delta_kernel::Error::generic("files do not hold as many rows as the log says").into());
        }
        table.store.finish(vec![upload])?;
        Ok(Some(output))
    }
}

impl Merge {
    fn is_live(&self, table: &Table) -> bool {
        self.inputs.iter().all(|file| table.watched.contains(file_name(&file.path)))
    }
}

/// The inputs as the kernel takes `remove` actions.
fn removals(table: &Table, layout: &Layout, merges: &[Merge]) -> Result<FilteredEngineData> {
    let rows = merges.iter().flat_map(|merge| {
        let names = layout.partitions.iter().map(|column| column.physical_name.clone());
        let values: Map<_, _> = names.zip(merge.partition.iter().map(|value| json!(value))).collect();
        merge.inputs.iter().map(move |file| {
            json!({ "path": file.path, "size": file.bytes, "fileConstantValues": { "partitionValues": values } })
                .to_string()
        })
    });
    let rows =
        RecordBatch::try_from_iter([("json", Arc::new(StringArray::from(rows.collect::<Vec<_>>())) as ArrayRef)])?;
    let parsed = table.engine.json_handler().parse_json(Box::new(ArrowEngineData::new(rows)), scan_row_schema())?;
    Ok(FilteredEngineData::with_all_rows_selected(parsed))
}
