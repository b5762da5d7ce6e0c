//! `deltasift run`.

use std::{path::PathBuf, process::ExitCode, sync::Arc, thread};

use tracing::{error, info, warn};

use super::{Result, support};
use crate::{
    config::ConfigError,
    pipeline::{self, Job, Plan, Shutdown, Until},
    telemetry::{self, Metrics, Telemetry},
};

const USUAL_ADDRESS: &str = "127.0.0.1:9464";

#[derive(clap::Args)]
pub struct Args {
    /// Pipeline files. One that stops does not stop the others
    #[arg(required = true, value_name = "PIPELINE")]
    pipelines: Vec<PathBuf>,
    /// Stop at the offsets that the topics had at the start
    #[arg(long)]
    until_end: bool,
    /// Where to serve /metrics, /healthz and /readyz [default: 127.0.0.1:9464]
    #[arg(long, value_name = "ADDR")]
    listen: Option<String>,
}

pub fn main(args: &Args) -> Result {
    let plans = args.pipelines.iter().map(|path| support::plan(path)).collect::<Result<Vec<_>>>()?;
    if let Some(twice) =
        (1..plans.len()).find(|at| plans[..*at].iter().any(|earlier| earlier.spec.name == plans[*at].spec.name))
    {
        return Err(ConfigError(format!("two of the pipelines are named `{}`", plans[twice].spec.name)).into());
    }
    let (telemetry, shutdown) = (Arc::new(Telemetry::default()), support::shutdown_on_signal()?);
    let metrics: Vec<_> = plans.iter().map(|plan| telemetry.add(&plan.spec.name, &plan.spec.parse)).collect();
    match (
        telemetry::serve(telemetry, args.listen.as_deref().unwrap_or(USUAL_ADDRESS), support::runtime()),
        &args.listen,
    ) {
        (Ok(address), _) => info!(%address, "serving /metrics, /healthz and /readyz"),
        (Err(error), Some(address)) => anyhow::bail!("cannot listen on {address}: {error}"),
        // A second instance on one machine should start as the first did.
        (Err(error), None) => {
            warn!("serving no metrics, as {USUAL_ADDRESS} is taken ({error}); choose an address with --listen")
        }
    }
    let all_well = thread::scope(|scope| {
        let threads: Vec<_> = plans
            .iter()
            .zip(&metrics)
            .map(|(plan, metrics)| scope.spawn(|| run_one(plan, args.until_end, metrics, &shutdown)))
            .collect();
        threads.into_iter().filter_map(|thread| thread.join().ok()).filter(|well| *well).count() == plans.len()
    });
    Ok(if all_well { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}

fn run_one(plan: &Plan, until_end: bool, metrics: &Arc<Metrics>, shutdown: &Shutdown) -> bool {
    let job = Job { replay: None, until: if until_end { Until::End } else { Until::Stopped } };
    let pipeline = &plan.spec.name;
    match pipeline::run(plan, job, metrics, shutdown).map(|counts| counts.tally).map_err(anyhow::Error::from) {
        Ok(tally) => info!(
            pipeline,
            rows = tally.rows,
            rejected = tally.rejected_total(),
            skipped = tally.skipped_total(),
            "finished"
        ),
        Err(error) => {
            error!(pipeline, help = support::advice(&error), "stopped: {error}");
            return false;
        }
    }
    true
}
