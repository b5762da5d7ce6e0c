//! Each column's least and greatest value, and counts of what a user may not have meant to store.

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
    /// Strings that start or end with white space.
    pub spaced: Vec<u64>,
    /// Rows in which every field was null.
    pub empty_rows: u64,
}

impl Profile {
    /// `from_fields` are the columns that are not derived.
    pub fn add(&mut self, rows: &RecordBatch, from_fields: &[usize]) {
        if from_fields.len() > 1 && from_fields.iter().all(|at| rows.column(*at).null_count() > 0) {
            self.empty_rows += (0..rows.num_rows())
                .filter(|row| from_fields.iter().all(|at| rows.column(*at).is_null(*row)))
                .count() as u64;
        }
        self.spaced.resize(rows.num_columns(), 0);
        for (column, spaced) in rows.columns().iter().zip(&mut self.spaced) {
            let texts = column.as_string_opt::<i32>().into_iter().flatten().flatten();
            *spaced += texts.filter(|text| text.trim().len() < text.len()).count() as u64;
        }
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
    match array.data_type() {
        DataType::Utf8 => {
            let texts = array.as_string::<i32>();
            Some(Arc::new(StringArray::from(vec![compute::min_string(texts), compute::max_string(texts)])))
        }
        DataType::Boolean => {
            let truths = array.as_boolean();
            Some(Arc::new(BooleanArray::from(vec![compute::min_boolean(truths), compute::max_boolean(truths)])))
        }
        _ => downcast_primitive_array!(array => Some(of_numbers(array)), _ => None),
    }
}
