//! How each column's values are encoded. A column starts with a dictionary, and each finished row group shows what
//! would suit the next.

use std::sync::Arc;

use parquet::{
    basic::{Compression, Encoding, PageType, Type},
    file::{
        metadata::ColumnChunkMetaData,
        properties::{EnabledStatistics, WriterProperties},
    },
    schema::types::SchemaDescriptor,
};

use super::ENGINE;

/// A dictionary that outgrows the processor's cache costs more time than the rest of its column's work.
const DICTIONARY_BYTES: usize = 128 << 10;
/// Floats have no other encoding that makes them smaller, so theirs is worth that.
const FLOAT_DICTIONARY_BYTES: usize = 1 << 20;
/// Fewer values than this say little about a column.
const TELLING_VALUES: i64 = 256;
/// Strings that all start with this many of the same bytes are stored without them.
const COMMON_PREFIX: usize = 6;

/// With `plain_only`, values outside a dictionary get none of the delta encodings, which a few readers lack.
pub fn initial(schema: &SchemaDescriptor, plain_only: bool) -> Arc<WriterProperties> {
    let mut properties = WriterProperties::builder()
        .set_compression(Compression::SNAPPY)
        .set_dictionary_page_size_limit(DICTIONARY_BYTES)
        .set_statistics_enabled(EnabledStatistics::Page)
        .set_created_by(format!("parquet-rs, in {ENGINE}"));
    for column in schema.columns() {
        let path = column.path().clone();
        properties = match column.physical_type() {
            Type::FLOAT | Type::DOUBLE => {
                properties.set_column_dictionary_page_size_limit(path, FLOAT_DICTIONARY_BYTES)
            }
            Type::INT32 | Type::INT64 if !plain_only => {
                properties.set_column_encoding(path, Encoding::DELTA_BINARY_PACKED)
            }
            Type::BYTE_ARRAY if !plain_only => properties.set_column_encoding(path, Encoding::DELTA_LENGTH_BYTE_ARRAY),
            _ => properties,
        };
    }
    Arc::new(properties.build())
}

/// Better properties, if the columns of a finished row group call for them.
pub fn revised<'a>(
    properties: &WriterProperties,
    chunks: impl Iterator<Item = &'a ColumnChunkMetaData>,
) -> Option<Arc<WriterProperties>> {
    let mut varied =
        chunks.filter(|chunk| properties.dictionary_enabled(chunk.column_path()) && is_too_varied(chunk)).peekable();
    varied.peek()?;
    let mut revised = properties.clone().into_builder();
    for chunk in varied {
        let path = chunk.column_path();
        revised = revised.set_column_dictionary_enabled(path.clone(), false);
        if properties.encoding(path) == Some(Encoding::DELTA_LENGTH_BYTE_ARRAY) && has_common_prefix(chunk) {
            revised = revised.set_column_encoding(path.clone(), Encoding::DELTA_BYTE_ARRAY);
        }
    }
    Some(Arc::new(revised.build()))
}

/// Its dictionary overflowed, or took over a byte for each value.
fn is_too_varied(chunk: &ColumnChunkMetaData) -> bool {
    let Some(start) = chunk.dictionary_page_offset().filter(|_| chunk.num_values() >= TELLING_VALUES) else {
        return false;
    };
    let mut pages = chunk.page_encoding_stats().into_iter().flatten();
    chunk.data_page_offset() - start > chunk.num_values()
        || pages.any(|pages| pages.page_type == PageType::DATA_PAGE && pages.encoding != Encoding::RLE_DICTIONARY)
}

fn has_common_prefix(chunk: &ColumnChunkMetaData) -> bool {
    let bounds = chunk.statistics().and_then(|known| known.min_bytes_opt().zip(known.max_bytes_opt()));
    bounds.is_some_and(|(least, greatest)| least.get(..COMMON_PREFIX).is_some_and(|start| greatest.starts_with(start)))
}
