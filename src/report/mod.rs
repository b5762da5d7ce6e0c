//! What people and their scripts read. Text from a record reaches a terminal only through `text::visible`.

mod advice;
pub mod cells;
pub mod comparison;
pub mod export;
pub mod fault;
pub mod letters;
mod profile;
pub mod progress;
pub mod summary;
pub mod table;
pub mod text;
