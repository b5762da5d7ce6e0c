//! `deltasift replay`.

use std::{
    io::{self, Write},
    path::PathBuf,
    process::ExitCode,
};

use serde_json::{Value, json};

use super::{
    Result,
    pending::{Pending, Selection},
    support,
};
use crate::{
    config::ParseSpec,
    parse::Nowhere,
    pipeline::{self, Counts, Filter, Replay, Until},
    report::{
        letters::Unselected,
        table::Table,
        text::{count, plural},
    },
};

#[derive(clap::Args)]
pub struct Args {
    pipeline: PathBuf,
    #[command(flatten)]
    selection: Selection,
    /// Say what would be recovered and what would still fail, and write nothing
    #[arg(long)]
    dry_run: bool,
    /// Print the summary as JSON
    #[arg(long)]
    json: bool,
}

pub fn main(args: &Args) -> Result {
    let (plan, filter) = (support::plan(&args.pipeline)?, args.selection.filter());
    let pending = Pending::find(&plan)?;
    pending.require_table()?;
    let (counts, status) = match args.dry_run {
        true => (rehearse(&pending, &filter)?, ExitCode::SUCCESS),
        false => pending.work_off(Replay { filter, discard: false }, Until::End)?,
    };
    let summary = Summary { counts: &counts, spec: &plan.spec.parse, dry_run: args.dry_run };
    support::report(args.json.then(|| summary.json()), |out| summary.write(out))?;
    Ok(status)
}

fn rehearse(pending: &Pending<'_>, filter: &Filter) -> Result<Counts> {
    let mut parser = pending.plan.parser_for(pending.table.as_ref())?;
    let Unselected { filtered, for_other_tables } = pending.for_each(filter, |letter| {
        pipeline::reparse(&mut parser, letter, &mut Nowhere);
        Ok(true)
    })?;
    Ok(Counts { tally: parser.take_tally(), kept: filtered, for_other_tables, ..Counts::default() })
}

struct Summary<'a> {
    counts: &'a Counts,
    spec: &'a ParseSpec,
    dry_run: bool,
}

impl Summary<'_> {
    fn failures(&self) -> impl Iterator<Item = (&'static str, Option<&str>, u64)> {
        self.counts.tally.rejected.iter().map(|((reason, column), count)| {
            (reason.name(), column.map(|at| self.spec.columns[at].name.as_str()), *count)
        })
    }

    fn json(&self) -> Value {
        let tally = &self.counts.tally;
        let failure = |(reason, column, count)| json!({ "reason": reason, "column": column, "count": count });
        json!({
            "dry_run": self.dry_run,
            "recovered": tally.accepted,
            "rows": tally.rows,
            "skipped": tally.skipped_total(),
            "still_failing": tally.rejected_total(),
            "passed_over": self.counts.kept,
            "for_other_tables": self.counts.for_other_tables,
            "failures": self.failures().map(failure).collect::<Value>(),
        })
    }

    fn write(&self, out: &mut dyn Write) -> io::Result<()> {
        let (tally, verb) = (&self.counts.tally, if self.dry_run { "Would recover" } else { "Recovered" });
        write!(out, "{verb} {} as {}. ", plural(tally.accepted, "record"), plural(tally.rows, "row"))?;
        let [failing, skipped, kept] = [tally.rejected_total(), tally.skipped_total(), self.counts.kept].map(count);
        writeln!(out, "Still failing: {failing}. Skipped: {skipped}. Left pending by the filters: {kept}.")?;
        Unselected { filtered: 0, for_other_tables: self.counts.for_other_tables }.write(out)?;
        if tally.rejected.is_empty() {
            return Ok(());
        }
        let mut table = Table::new(["records", "reason", "column"]);
        self.failures()
            .for_each(|(reason, column, number)| table.row([&count(number), reason, column.unwrap_or_default()]));
        table.write(out)
    }
}
