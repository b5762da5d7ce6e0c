//! How the parser's columns lie in the table's files, and whether they can.

use std::{collections::HashMap, sync::Arc};

use arrow::datatypes::{DataType as ArrowType, Field, Schema, SchemaRef};
use delta_kernel::{
    engine::arrow_conversion::TryIntoArrow,
    schema::{ColumnMetadataKey, DataType, MetadataValue, StructField},
    table_features::ColumnMappingMode,
};
use parquet::arrow::PARQUET_FIELD_ID_META_KEY;

use super::{Blueprint, Error, Result, Table, same_name};
use crate::{config::Type, parse::Destination};

const TARGET_FILE_BYTES: u64 = 128 << 20;

/// Files that were written under one layout can be committed as long as the table still gives an equal one.
#[derive(Debug, Clone, PartialEq)]
pub struct Layout {
    /// The parser's columns that go into files, in the table's order.
    pub(super) written: Vec<usize>,
    /// Those columns under the names and ids that the files give them.
    pub(super) schema: SchemaRef,
    pub(super) partitions: Vec<PartitionColumn>,
    /// The physical paths of the columns that get statistics.
    pub(super) indexed: Vec<Vec<String>>,
    pub(super) target_bytes: u64,
    not_null: Vec<String>,
}

#[derive(Debug, Clone, PartialEq)]
pub struct PartitionColumn {
    /// Among the parser's columns.
    pub index: usize,
    pub name: String,
    pub physical_name: String,
}

impl Layout {
    /// What the parser must reject for this table's sake.
    pub fn destination(&self) -> Destination {
        Destination {
            partition_by: self.partitions.iter().map(|column| column.name.clone()).collect(),
            not_null: self.not_null.clone(),
        }
    }
}

impl Table {
    pub fn layout(&self, blueprint: &Blueprint) -> Result<Layout> {
        self.confirm_fit(blueprint)?;
        let mut transaction = self.snapshot.clone().transaction(self.committer().0, &*self.engine)?;
        // Defaults are for writers that leave a column out of a statement; `confirm_fit` refuses to.
        transaction.ack_column_defaults();
        let (schema, mode) = (self.snapshot.schema(), self.snapshot.table_configuration().column_mapping_mode());
        let partition_names = transaction.logical_partition_columns();
        let (mut written, mut fields, mut partitions, mut not_null) = (Vec::new(), Vec::new(), Vec::new(), Vec::new());
        for (index, column) in blueprint.columns.iter().enumerate() {
            let Some(at) = schema.fields().position(|field| same_name(field.name(), &column.name)) else {
                return Err(Error::Mismatch(format!("the column `{}` was removed from the table", column.name)));
            };
            written.push((at, index));
        }
        written.sort_unstable();
        for (at, index) in &written {
            let (field, name) = (
                schema.field_at_index(*at).expect("its position was just found"),
                blueprint.columns[*index].name.clone(),
            );
            not_null.extend((!field.is_nullable()).then(|| name.clone()));
            match partition_names.contains(field.name()) {
                true => partitions.push(PartitionColumn {
                    index: *index,
                    name,
                    physical_name: field.physical_name(mode).to_owned(),
                }),
                false => fields.push(physical(field, mode)?),
            }
        }
        partitions.sort_by_key(|column| partition_names.iter().position(|name| same_name(name, &column.name)));
        Ok(Layout {
            written: written
                .into_iter()
                .map(|(_, index)| index)
                .filter(|index| !blueprint.partitions.contains(index))
                .collect(),
            schema: Arc::new(Schema::new(fields)),
            partitions,
            indexed: transaction.stats_columns().into_iter().map(|name| name.into_inner()).collect(),
            target_bytes: self.snapshot.table_properties().target_file_size.map_or(TARGET_FILE_BYTES, u64::from),
            not_null,
        })
    }

    /// Checks everything but the columns that the table still lacks.
    pub fn confirm_fit(&self, blueprint: &Blueprint) -> Result<()> {
        if self.snapshot.table_properties().set_transaction_retention_duration.is_some() {
            return Err(Error::ExpiringOffsets);
        }
        let theirs = self.snapshot.table_configuration().logical_partition_columns();
        let ours: Vec<&String> = blueprint.partitions.iter().map(|index| &blueprint.columns[*index].name).collect();
        if theirs.len() != ours.len() || !theirs.iter().zip(&ours).all(|(a, b)| same_name(a, b)) {
            return Err(Error::Mismatch(format!(
                "the table is partitioned by {theirs:?}, but `partition_by` is {ours:?}"
            )));
        }
        for field in self.snapshot.schema().fields() {
            let name = field.name();
            let complaint = match blueprint.columns.iter().find(|column| same_name(&column.name, name)) {
                Some(column) if !fits(&column.kind, field.data_type()) => {
                    format!(
                        "the column `{name}` is {} in the pipeline file, but {} in the table",
                        column.kind,
                        describe(field.data_type())
                    )
                }
                None if !field.is_nullable() => {
                    format!("the table's column `{name}` is NOT NULL, and the pipeline file lacks it")
                }
                None if field.metadata().contains_key("CURRENT_DEFAULT") => {
                    format!("the table's column `{name}` has a default, and the pipeline file lacks it")
                }
                _ => continue,
            };
            return Err(Error::Mismatch(complaint));
        }
        Ok(())
    }

    pub(super) fn maps_columns(&self) -> bool {
        self.snapshot.table_configuration().column_mapping_mode() != ColumnMappingMode::None
    }
}

/// The same type, with everything inside it nullable.
fn fits(ours: &Type, theirs: &DataType) -> bool {
    match (ours, theirs) {
        (Type::Array(element), DataType::Array(array)) => array.contains_null() && fits(element, array.element_type()),
        (Type::Map(key, value), DataType::Map(map)) => {
            map.value_contains_null() && fits(key, map.key_type()) && fits(value, map.value_type())
        }
        (Type::Struct(ours), DataType::Struct(theirs)) => {
            let same = |((name, kind), field): (&(String, Type), &StructField)| {
                field.is_nullable() && same_name(name, field.name()) && fits(kind, field.data_type())
            };
            ours.len() == theirs.num_fields() && ours.iter().zip(theirs.fields()).all(same)
        }
        (_, DataType::Primitive(_)) => theirs.try_into_arrow().is_ok_and(|theirs: ArrowType| theirs == ours.arrow()),
        _ => false,
    }
}

fn describe(kind: &DataType) -> String {
    let strict = |nullable: bool| if nullable { "" } else { " not null" };
    match kind {
        DataType::Array(array) => format!("array<{}{}>", describe(array.element_type()), strict(array.contains_null())),
        DataType::Map(map) => format!(
            "map<{},{}{}>",
            describe(map.key_type()),
            describe(map.value_type()),
            strict(map.value_contains_null())
        ),
        DataType::Struct(fields) => {
            let fields = fields.fields().map(|field| {
                format!("{}:{}{}", field.name(), describe(field.data_type()), strict(field.is_nullable()))
            });
            format!("struct<{}>", fields.collect::<Vec<_>>().join(","))
        }
        other => Type::try_from(other.to_string()).map_or_else(|_| other.to_string(), |kind| kind.to_string()),
    }
}

fn physical(field: &StructField, mode: ColumnMappingMode) -> Result<Field> {
    let id = match field.get_config_value(&ColumnMetadataKey::ColumnMappingId) {
        Some(MetadataValue::Number(id)) if mode != ColumnMappingMode::None => {
            Some((PARQUET_FIELD_ID_META_KEY.to_owned(), id.to_string()))
        }
        _ => None,
    };
    Ok(Field::new(field.physical_name(mode), physical_type(field.data_type(), mode)?, true)
        .with_metadata(HashMap::from_iter(id)))
}

fn physical_type(kind: &DataType, mode: ColumnMappingMode) -> Result<ArrowType> {
    let inner = |name, kind, nullable| physical_type(kind, mode).map(|kind| Field::new(name, kind, nullable));
    Ok(match kind {
        DataType::Array(array) => ArrowType::List(inner("element", array.element_type(), true)?.into()),
        DataType::Map(map) => {
            let pair = vec![inner("key", map.key_type(), false)?, inner("value", map.value_type(), true)?];
            ArrowType::Map(Field::new_struct("key_value", pair, false).into(), false)
        }
        DataType::Struct(fields) => {
            ArrowType::Struct(fields.fields().map(|field| physical(field, mode)).collect::<Result<_>>()?)
        }
        scalar => scalar.try_into_arrow()?,
    })
}
