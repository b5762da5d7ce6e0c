//! Which of Delta's table features a writer that only appends can keep.
//!
//! The kernel refuses a table that merely allows constraints or generated columns, as every table of writer version 3
//! to 6 does. So rules that are in use are refused here, and the kernel is shown a protocol without the unused ones.

use std::collections::BTreeSet;

use delta_kernel::{
    Snapshot, SnapshotRef,
    actions::Protocol,
    schema::{DataType, StructField},
};
use serde_json::json;

use super::{
    Error, Result,
    log::{Revision, action, revised},
};

pub const CLUSTERING: &str = "clustering";
const ROW_TRACKING: &str = "rowTracking";
pub const TIMESTAMP_NTZ: &str = "timestampNtz";
pub const EXPIRING_OFFSETS: &str = "delta.setTransactionRetentionDuration";
const COLUMN_MAPPING: &str = "columnMapping";

/// The features that each old writer version brings.
const LEGACY: [(i32, &str); 7] = [
    (2, "appendOnly"),
    (2, "invariants"),
    (3, "checkConstraints"),
    (4, "changeDataFeed"),
    (4, "generatedColumns"),
    (5, COLUMN_MAPPING),
    (6, "identityColumns"),
];
const UNUSED: [&str; 3] = ["checkConstraints", "generatedColumns", "identityColumns"];
const KEPT: [&str; 15] = [
    "allowColumnDefaults",
    CLUSTERING,
    "deletionVectors",
    "domainMetadata",
    "inCommitTimestamp",
    ROW_TRACKING,
    TIMESTAMP_NTZ,
    "typeWidening",
    "typeWidening-preview",
    "v2Checkpoint",
    "vacuumProtocolCheck",
    "variantShredding",
    "variantShredding-preview",
    "variantType",
    "variantType-preview",
];
/// A key in a column's metadata, the rule that it stands for, and the way out.
const COLUMN_RULES: [(&str, &str, &str); 4] = [
    (
        "delta.invariants",
        "an invariant (invariants)",
        "write to a table without it, and check the value with `min`, `max` or `matches`",
    ),
    (
        "delta.generationExpression",
        "a generated value (generatedColumns)",
        "write to a table where it is a plain column, and fill it with `from`",
    ),
    ("delta.identity.start", "an identity (identityColumns)", "write to a table without that column"),
    (
        "__CHAR_VARCHAR_TYPE_STRING",
        "a limit on its length (char or varchar)",
        "change its type with ALTER TABLE ... ALTER COLUMN ... TYPE STRING, and check the length with `matches`",
    ),
];

/// The features that writers must keep, those that an old writer version implies included.
pub fn of(snapshot: &Snapshot) -> BTreeSet<String> {
    let protocol = snapshot.table_configuration().protocol();
    match protocol.writer_features() {
        Some(listed) => listed.iter().map(|feature| json!(feature).as_str().unwrap_or_default().to_owned()).collect(),
        None => LEGACY
            .iter()
            .filter(|(since, _)| *since <= protocol.min_writer_version())
            .filter(|(_, name)| *name != COLUMN_MAPPING || protocol.min_reader_version() > 1)
            .map(|(_, name)| (*name).to_owned())
            .collect(),
    }
}

pub fn tracks_rows_or_clusters(snapshot: &Snapshot) -> bool {
    of(snapshot).iter().any(|feature| feature == ROW_TRACKING || feature == CLUSTERING)
}

pub fn refuse_rules_in_use(snapshot: &Snapshot) -> Result<()> {
    let refuse = |rule: String, way_out: &str| Err(Error::Unsupported { rule, way_out: way_out.to_owned() });
    let is_known = |name: &String| KEPT.contains(&name.as_str()) || LEGACY.iter().any(|(_, old)| old == name);
    if let Some(feature) = of(snapshot).iter().find(|name| !is_known(name)) {
        let way_out = format!("ALTER TABLE ... DROP FEATURE `{feature}`, or write to another table");
        return refuse(format!("the feature {feature}"), &way_out);
    }
    let writer = snapshot.table_configuration().protocol().min_writer_version();
    if writer > 7 {
        return refuse(format!("writer version {writer}"), "write to another table");
    }
    if snapshot.metadata_configuration().contains_key(EXPIRING_OFFSETS) {
        let rule = "delta.setTransactionRetentionDuration, under which an idle partition's offset would expire";
        return refuse(rule.into(), "ALTER TABLE ... UNSET TBLPROPERTIES ('delta.setTransactionRetentionDuration')");
    }
    if let Some(name) = snapshot.metadata_configuration().keys().find_map(|key| key.strip_prefix("delta.constraints."))
    {
        let way_out =
            format!("ALTER TABLE ... DROP CONSTRAINT {name}, and check the value with `min`, `max` or `matches`");
        return refuse(format!("the constraint `{name}` (checkConstraints)"), &way_out);
    }
    match snapshot.schema().fields().find_map(|field| column_rule(field).map(|rule| (field.name(), rule))) {
        Some((column, (rule, way_out))) => refuse(format!("{rule} on the column `{column}`"), way_out),
        None => Ok(()),
    }
}

fn column_rule(field: &StructField) -> Option<(&'static str, &'static str)> {
    let own = COLUMN_RULES.into_iter().find(|(key, ..)| field.metadata().contains_key(*key));
    own.map(|(_, rule, way_out)| (rule, way_out)).or_else(|| match field.data_type() {
        DataType::Struct(fields) => fields.fields().find_map(column_rule),
        _ => None,
    })
}

/// The table's protocol with one more feature, which readers must know too.
pub fn upgraded(snapshot: &Snapshot, feature: &str) -> Result<Protocol> {
    let (old, writers) = (snapshot.table_configuration().protocol(), of(snapshot));
    let mut readers: Vec<_> = old.reader_features().unwrap_or_default().iter().map(|feature| json!(feature)).collect();
    if old.reader_features().is_none() && writers.contains(COLUMN_MAPPING) {
        readers.push(json!(COLUMN_MAPPING));
    }
    readers.push(json!(feature));
    let writers: Vec<_> = writers.iter().map(String::as_str).chain([feature]).collect();
    action(
        json!({ "minReaderVersion": 3, "minWriterVersion": 7, "readerFeatures": readers, "writerFeatures": writers }),
    )
}

/// The snapshot as the kernel is to see it when writing, with `hidden` features left out as well.
pub fn for_writing(snapshot: &Snapshot, hidden: &[&str]) -> Result<SnapshotRef> {
    refuse_rules_in_use(snapshot)?;
    let mut shown = of(snapshot);
    shown.retain(|name| !UNUSED.contains(&name.as_str()) && !hidden.contains(&name.as_str()));
    let mut narrowed = json!(snapshot.table_configuration().protocol());
    (narrowed["minWriterVersion"], narrowed["writerFeatures"]) = (json!(7), json!(shown));
    revised(snapshot, Revision { protocol: Some(action(narrowed)?), ..Revision::default() })
}
