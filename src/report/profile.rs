//! The least and the greatest value of each column.

use std::sync::Arc;

use arrow::{
    array::{
        Array, ArrayRef, ArrowNumericType, AsArray, BooleanArray, PrimitiveArray, RecordBatch, StringArray,
        downcast_primitive_array,
    },
    compute::{self, concat},
    datatypes::DataType,
};

use super::cells;

#[derive(Default)]
pub struct Profile {
    /// For each column, its two extremes so far.
    extremes: Vec<Option<ArrayRef>>,
    pub nulls: Vec<u64>,
}

impl Profile {
    pub fn add(&mut self, rows: &RecordBatch) {
        self.extremes.resize(rows.num_columns(), None);
        self.nulls.resize(rows.num_columns(), 0);
        for ((column, known), nulls) in rows.columns().iter().zip(&mut self.extremes).zip(&mut self.nulls) {
            *nulls += column.null_count() as u64;
            *known = match (known.take(), extremes(column)) {
                (Some(old), Some(new)) => extremes(&concat(&[&old, &new]).expect("both have the column's type")),
                (_, new) => new,
            };
        }
    }

    /// Empty for a column that has no order or no values.
    pub fn range(&self, column: usize) -> [String; 2] {
        let known = self.extremes.get(column).and_then(Option::as_ref).filter(|known| known.null_count() == 0);
        [0, 1].map(|end| known.map(|known| cells::plain(known, end)).unwrap_or_default())
    }
}

fn extremes(array: &dyn Array) -> Option<ArrayRef> {
    fn of_numbers<T: ArrowNumericType>(array: &PrimitiveArray<T>) -> ArrayRef {
        Arc::new(
            PrimitiveArray::<T>::from_iter([compute::min(array), compute::max(array)])
                .with_data_type(array.data_type().clone()),
        )
    }
    downcast_primitive_array!(
        array => Some(of_numbers(array)),
        DataType::Utf8 => Some(Arc::new(StringArray::from(vec![compute::min_string(array.as_string::<i32>()), compute::max_string(array.as_string::<i32>())]))),
        DataType::Boolean => Some(Arc::new(BooleanArray::from(vec![compute::min_boolean(array.as_boolean()), compute::max_boolean(array.as_boolean())]))),
        _ => None
    )
}
