//! Parquet: row groups that any thread encodes, and the files that they are appended to.

use std::{io, mem, sync::Arc, time::SystemTime};

use arrow::{array::ArrayRef, datatypes::SchemaRef};
use parquet::{
    arrow::{
        ArrowSchemaConverter,
        arrow_writer::{ArrowColumnChunk, ArrowColumnWriter, ArrowRowGroupWriterFactory, compute_leaves},
    },
    basic::Compression,
    file::{
        properties::{EnabledStatistics, WriterProperties},
        writer::SerializedFileWriter,
    },
    schema::types::TypePtr,
};
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};

use super::{
    ENGINE, Layout, Result,
    partitions::{self, Key},
    stats::{self, ColumnStats},
};
use crate::store::{Store, Upload};

pub const ROW_GROUP_BYTES: usize = 16 << 20;
/// A column whose distinct values outgrow this stops paying for dictionary look-ups.
const DICTIONARY_BYTES: usize = 256 << 10;
/// What the writer keeps for a file, and for each column of each row group, until the footer is written.
const FILE_OVERHEAD: usize = 16 << 10;
const CHUNK_OVERHEAD: usize = 1 << 10;

/// A file in the store that no commit names yet.
#[derive(Debug)]
pub struct DataFile {
    name: String,
    pub bytes: u64,
    /// By the wall clock, which also runs while the machine sleeps.
    pub(super) begun: SystemTime,
    pub(super) rows: i64,
    pub(super) partition: Key,
    pub(super) stats: Vec<ColumnStats>,
}

impl DataFile {
    /// The log holds a URI, so a folder's escapes are escaped again.
    pub(super) fn log_path(&self) -> String {
        const ESCAPED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'_').remove(b'.').remove(b'=').remove(b'/');
        utf8_percent_encode(&self.name, ESCAPED).to_string()
    }
}

/// Makes row groups and files that fit together.
pub struct Encoder {
    pub layout: Layout,
    /// The written columns as the parser names them. They meet the file's schema by position.
    columns: SchemaRef,
    schema: TypePtr,
    properties: Arc<WriterProperties>,
    factory: ArrowRowGroupWriterFactory,
}

impl Encoder {
    pub fn new(layout: &Layout, columns: SchemaRef) -> Result<Self> {
        let properties = WriterProperties::builder()
            .set_compression(Compression::SNAPPY)
            .set_dictionary_page_size_limit(DICTIONARY_BYTES)
            .set_statistics_enabled(EnabledStatistics::Page)
            .set_created_by(format!("parquet-rs, in {ENGINE}"));
        let properties = Arc::new(properties.build());
        let schema = ArrowSchemaConverter::new().convert(&layout.schema)?.root_schema_ptr();
        let factory = ArrowRowGroupWriterFactory::new(
            &SerializedFileWriter::new(io::sink(), schema.clone(), properties.clone())?,
            columns.clone(),
        );
        Ok(Self { layout: layout.clone(), columns, schema, properties, factory })
    }

    pub fn row_group(&self) -> Result<RowGroup> {
        Ok(RowGroup { columns: self.columns.clone(), writers: self.factory.create_column_writers(0)? })
    }

    pub fn file(&self, store: &Store, partition: &Key) -> Result<OpenFile> {
        let (folder, prefix) = (partitions::folder(&self.layout, partition), &self.layout.file_prefix);
        let (name, begun) = (format!("{folder}{prefix}{:032x}.snappy.parquet", fastrand::u128(..)), SystemTime::now());
        let writer = SerializedFileWriter::new(Vec::new(), self.schema.clone(), self.properties.clone())?;
        Ok(OpenFile { upload: store.upload(&name)?, name, begun, partition: partition.clone(), writer, chunks: 0 })
    }
}

pub struct RowGroup {
    columns: SchemaRef,
    writers: Vec<ArrowColumnWriter>,
}

impl RowGroup {
    pub fn write(&mut self, arrays: impl Iterator<Item = Result<ArrayRef>>) -> Result<()> {
        let mut writers = self.writers.iter_mut();
        for (field, array) in self.columns.fields().iter().zip(arrays) {
            for (leaf, writer) in compute_leaves(field, &array?)?.iter().zip(&mut writers) {
                writer.write(leaf)?;
            }
        }
        Ok(())
    }

    pub fn memory(&self) -> usize {
        self.writers.iter().map(ArrowColumnWriter::memory_size).sum()
    }

    pub fn encoded_bytes(&self) -> usize {
        self.writers.iter().map(ArrowColumnWriter::get_estimated_total_bytes).sum()
    }

    pub fn close(self) -> Result<Vec<ArrowColumnChunk>> {
        Ok(self.writers.into_iter().map(ArrowColumnWriter::close).collect::<Result<_, _>>()?)
    }
}

pub struct OpenFile {
    name: String,
    begun: SystemTime,
    partition: Key,
    writer: SerializedFileWriter<Vec<u8>>,
    upload: Upload,
    chunks: usize,
}

impl OpenFile {
    pub fn append(&mut self, chunks: Vec<ArrowColumnChunk>) -> Result<()> {
        self.chunks += chunks.len();
        let bytes: i64 = chunks.iter().map(|chunk| chunk.close().metadata.compressed_size()).sum();
        self.writer.inner_mut().reserve_exact(bytes as usize + FILE_OVERHEAD);
        let mut group = self.writer.next_row_group()?;
        chunks.into_iter().try_for_each(|chunk| chunk.append_to_row_group(&mut group))?;
        group.close()?;
        self.send()
    }

    pub fn bytes(&self) -> u64 {
        self.writer.bytes_written() as u64
    }

    pub fn memory(&self) -> usize {
        self.upload.buffered() + FILE_OVERHEAD + self.chunks * CHUNK_OVERHEAD
    }

    /// Writes the footer. The file exists once the upload is finished.
    pub fn close(mut self, layout: &Layout) -> Result<(DataFile, Upload)> {
        let metadata = self.writer.finish()?;
        self.send()?;
        let (rows, stats) = (metadata.file_metadata().num_rows(), stats::collect(layout, &metadata));
        let (bytes, Self { name, begun, partition, upload, .. }) = (self.bytes(), self);
        Ok((DataFile { name, bytes, begun, rows, partition, stats }, upload))
    }

    fn send(&mut self) -> Result<()> {
        let mut bytes = mem::take(self.writer.inner_mut());
        if bytes.len() < bytes.capacity() / 2 {
            bytes.shrink_to_fit();
        }
        Ok(self.upload.write(bytes.into())?)
    }
}
