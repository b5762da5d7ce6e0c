//! One stretch of work on a fixed set of partitions, from the positions that the table has.

use std::{
    panic::{AssertUnwindSafe, catch_unwind},
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering::Relaxed},
    },
    thread,
    time::{Duration, Instant},
};

use crossbeam_channel::{Receiver, RecvTimeoutError, bounded};
use tracing::{info, warn};

use super::{
    Error, Result, Until,
    batch::Sealed,
    commit::{Staged, commit_batch},
    engine::Engine,
    guard,
    intake::Intake,
    outboxes,
    protocol::{self, Positions},
    retry::persist,
    settle::Settlement,
    worker::Worker,
};
use crate::{
    budget,
    config::Start,
    delta::{Encoder, FileSet, Layout},
    failpoint,
    kafka::{self, Claim, Partition, Reader},
    letters::Outbox,
    telemetry::Committed,
};

const SWEEP_EVERY: Duration = Duration::from_secs(60);

pub struct Shift<'s, 'e> {
    engine: &'s mut Engine<'e>,
    claim: &'s Claim<'s>,
    layout: Layout,
    /// What the table should say of our partitions. If it says anything else, the shift is over.
    positions: Positions,
    next_sweep: Instant,
}

impl<'s, 'e> Shift<'s, 'e> {
    pub fn begin(engine: &'s mut Engine<'e>, claim: &'s Claim<'s>) -> Result<Self> {
        guard::pin_starts(&engine.feed, &mut engine.table, &engine.cluster, Start::Earliest)?;
        let layout =
            engine.table.layout(&engine.plan.blueprint).or_else(|error| engine.table.recover().and(Err(error)))?;
        let positions = engine.feed.positions(engine.table.txns(), &claim.partitions);
        if let Some(unknown) = claim.partitions.iter().find(|partition| !positions.contains_key(partition)) {
            return Err(kafka::Error::NoSuchTopic(unknown.to_string()).into());
        }
        engine.lag.set_positions(protocol::offsets(&positions));
        Ok(Self { engine, claim, layout, positions, next_sweep: Instant::now() })
    }

    pub fn work(mut self) -> Result<()> {
        if matches!(self.engine.until, Until::End) {
            // An earlier replay's last letters must be in the topic before its end is read.
            self.settle(&self.positions.clone(), None)?;
            let Engine { cluster, feed, until, .. } = &mut *self.engine;
            *until = Until::Offsets(cluster.written_ends(&cluster.partitions(&feed.topics)?)?);
        }
        let Engine { plan, metrics, shutdown, .. } = *self.engine;
        let (claim, layout, replay) = (self.claim, self.layout.clone(), self.engine.replay.clone());
        let table_id = self.engine.table.id().to_owned();
        let ends = if let Until::Offsets(ends) = &self.engine.until { Some(ends) } else { None };
        let (parser, commit_every) = (plan.parser(&layout.destination()), plan.spec.table.commit_every.0);
        let encoder = Arc::new(Encoder::new(&layout, &parser.schema())?);
        let (workers, abandoned) = (budget::workers(), AtomicBool::new(false));
        let intake = Intake {
            reader: Reader::open(&plan.clients, &self.engine.feed.name, &protocol::offsets(&self.positions), ends)?,
            positions: self.positions.clone(),
            commit_every,
            linger: Duration::from_millis(if ends.is_some() { 5 } else { 50 }).min(commit_every / 10),
            metrics,
            new_files: &|| FileSet::new(&plan.store, encoder.clone()),
            should_finish: &|| abandoned.load(Relaxed) || shutdown.is_requested() || claim.is_outdated(),
        };
        thread::scope(|scope| {
            let ((tasks, queue), (sealer, sealed)) = (bounded(budget::CHUNKS_WAITING * workers), bounded(0));
            for queue in std::iter::repeat_n(queue, workers) {
                let worker = Worker { plan, table: &table_id, replay: replay.as_ref(), parser: parser.clone() };
                scope.spawn(move || worker.serve(&queue));
            }
            let intake = scope.spawn(move || intake.run(&tasks, &sealer));
            // Even a panic must tell the other threads, which the scope waits for.
            let result = catch_unwind(AssertUnwindSafe(|| self.keep_books(sealed))).unwrap_or(Err(Error::Panicked));
            abandoned.store(true, Relaxed);
            result.and(intake.join().unwrap_or(Err(Error::Panicked)))
        })
    }

    /// Commits and settles each batch in turn, and looks at the table when none comes.
    fn keep_books(&mut self, sealed: Receiver<Sealed>) -> Result<()> {
        self.settle(&self.positions.clone(), None)?;
        self.sweep()?;
        // An outbox that a crash left before its commit is spent only after our first.
        self.next_sweep = Instant::now();
        loop {
            match sealed.recv_timeout(self.engine.plan.spec.table.commit_every.0) {
                Ok(batch) if !self.land(&batch)? => return Ok(()),
                Ok(_) => (),
                Err(RecvTimeoutError::Timeout) => self.look()?,
                Err(RecvTimeoutError::Disconnected) => return Ok(()),
            }
            self.engine.backoff.succeeded();
            let leads = self.leads();
            self.engine.upkeep.consider(&self.engine.table, leads);
            if self.engine.feed.positions(self.engine.table.txns(), self.positions.keys()) != self.positions {
                info!("a position in the table has moved; going on from there");
                return Ok(());
            }
            if Instant::now() >= self.next_sweep {
                self.sweep()?;
            }
        }
    }

    /// Exactly one of a pipeline's instances has its first partition.
    fn leads(&self) -> bool {
        let feed = &self.engine.feed;
        !feed.is_replay()
            && feed.topics.iter().min().is_some_and(|topic| self.claim.partitions.contains(&Partition::new(topic, 0)))
    }

    fn look(&mut self) -> Result<()> {
        let Engine { feed, table, cluster, metrics, shutdown, .. } = &mut *self.engine;
        budget::give_back();
        // With nothing in hand, an outage need not delay a shutdown.
        persist(self.claim, metrics, || match shutdown.is_requested() {
            true => Ok(()),
            false => table
                .refresh()
                .map_err(Into::into)
                .and_then(|()| guard::check_topic_ids(feed, table.txns(), &cluster.topics(&feed.topics)?)),
        })
    }

    /// Stages, commits and settles a batch. False if it had to be dropped.
    fn land(&mut self, sealed: &Sealed) -> Result<bool> {
        let Engine { plan, feed, table, cluster, metrics, breaker, committed, .. } = &mut *self.engine;
        let ((counts, outbox), id) = (sealed.complete()?, sealed.batch.id);
        if let Some(limit) = plan.spec.dead_letters.stop_above.filter(|_| !feed.is_replay()) {
            breaker.check(&counts.tally, limit, &plan.spec.parse)?;
        }
        failpoint::reach("sealed");
        let files = sealed.batch.files.finish()?;
        failpoint::reach("files-staged");
        if !outbox.sections.is_empty() {
            let bytes = outbox.encode();
            persist(self.claim, metrics, || Ok(plan.store.put(&feed.outbox_name(id), bytes.clone())?))?;
        }
        failpoint::reach("outbox-staged");
        let (landed, lost_races) = persist(self.claim, metrics, || {
            // The reader would carry its offsets over into a topic that was created again.
            guard::check_topic_ids(feed, table.txns(), &cluster.topics(&feed.topics)?)?;
            commit_batch(plan, feed, table, &Staged { sealed, counts: &counts, layout: &self.layout, files: &files })
        })?;
        metrics.conflicts.inc_by(lost_races);
        if !landed {
            info!("the table has changed under a batch; reading it again from the table's positions");
            metrics.dropped.inc();
            return Ok(false);
        }
        failpoint::reach("committed");
        let (tally, file_bytes, took) = (&counts.tally, files.iter().map(|file| file.bytes).sum(), sealed.at.elapsed());
        metrics.committed(&Committed {
            tally,
            message_bytes: counts.message_bytes,
            files: files.len() as u64,
            file_bytes,
            took,
            oldest_millis: counts.oldest_millis,
        });
        info!(
            version = table.version(),
            rows = tally.rows,
            rejected = tally.rejected_total(),
            skipped = tally.skipped_total(),
            seconds = took.as_millis() as f64 / 1000.0,
            "committed"
        );
        committed.add(&counts);
        self.positions.extend(sealed.ended.clone());
        self.engine.lag.set_positions(protocol::offsets(&self.positions));
        self.settle(&self.engine.feed.positions(self.engine.table.txns(), sealed.ended.keys()), Some((id, &outbox)))?;
        failpoint::reach("settled");
        let Engine { feed, table, .. } = &mut *self.engine;
        if !outbox.sections.is_empty() {
            outboxes::delete(&table.store, feed, id)?;
        }
        Ok(true)
    }

    fn settle(&mut self, positions: &Positions, in_hand: Option<(i64, &Outbox)>) -> Result<()> {
        let Engine { plan, table, feed, cluster, publisher, metrics, .. } = &mut *self.engine;
        let settlement = Settlement { feed, table, cluster, claim: self.claim, metrics };
        persist(self.claim, metrics, || {
            let settled = settlement.settle(publisher, positions, in_hand);
            // A topic that was deleted shows only as letters that are never taken.
            if matches!(settled, Err(Error::Kafka(kafka::Error::Hung(_)))) {
                plan.prepare_dead_letters(cluster)?;
            }
            settled
        })
    }

    fn sweep(&mut self) -> Result<()> {
        self.next_sweep = Instant::now() + SWEEP_EVERY;
        let Engine { feed, table, cluster, .. } = &mut *self.engine;
        match outboxes::sweep(feed, table, cluster, |partition: &Partition| self.claim.partitions.contains(partition)) {
            Err(error) if error.remedy().is_none() => {
                warn!("cannot delete spent outboxes, and will try later: {error}");
                Ok(())
            }
            other => other,
        }
    }
}
