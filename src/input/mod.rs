//! What a dry run reads, which is files or a sample of a topic, and what the parser makes of it.

mod dry_run;
mod files;
mod lines;
mod outcomes;
mod sample;

pub use dry_run::DryRun;
pub use files::{Framing, Part, Unreadable, open, read_file, read_parts};
pub use outcomes::{Input, Outcome, Outcomes, Place, Rejected};
pub use sample::{Sampled, sample};
