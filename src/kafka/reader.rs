//! Fetches given partitions from given offsets, in chunks. It joins no group and commits nothing.

use std::{
    collections::HashMap,
    sync::Arc,
    time::{Duration, Instant},
};

use rdkafka::{
    Offset,
    consumer::{BaseConsumer, Consumer},
    error::{KafkaError, RDKafkaErrorCode},
};

use super::{
    Clients, Error, Message, Offsets, Partition, Resource,
    cluster::PATIENCE,
    context::{Observer, close, connect_soon, serve_events},
    ffi::{Messages, Queue},
    partition_list, while_trying,
};
use crate::{budget, letters::Letter, parse::Origin};

const CHUNK_MESSAGES: usize = 4096;

/// Messages, in order within each partition.
pub struct Chunk(Messages);

impl Chunk {
    pub fn messages(&self) -> &[Message] {
        self.0.as_slice()
    }

    /// The stretches of messages from one partition.
    pub fn runs(&self) -> impl Iterator<Item = (Partition, &[Message])> {
        self.messages().chunk_by(|a, b| a.source() == b.source()).map(|run| (partition_of(&run[0]), run))
    }
}

fn partition_of(message: &Message) -> Partition {
    Partition::new(message.topic().unwrap_or_default(), message.source().1)
}

#[inline]
fn weight(message: &Message) -> usize {
    match message.value() {
        // It stands for a letter too large for the broker.
        Some([]) if Letter::is_pointer(message) => budget::CHUNK,
        value => value.map_or(0, <[u8]>::len) + message.key().map_or(0, <[u8]>::len),
    }
}

struct Cursor {
    partition: Partition,
    next: i64,
    end: i64,
    fetching: bool,
}

pub struct Reader {
    cursors: Vec<Cursor>,
    /// Without ends it is never done, even if it has no partitions.
    has_ends: bool,
    /// From `Message::source` to the cursor.
    known: HashMap<(usize, i32), usize>,
    /// Fetched, but more than one chunk takes.
    waiting: Option<Messages>,
    /// How many messages to ask for, so that large ones do not pile up.
    appetite: usize,
    /// What ended the last chunk.
    failure: Option<Error>,
    queue: Queue,
    consumer: Arc<BaseConsumer<Observer>>,
}

impl Reader {
    /// With `ends`, it stops there, and a partition that they lack is not read.
    pub fn open(clients: &Clients, group: &str, starts: &Offsets, ends: Option<&Offsets>) -> Result<Self, Error> {
        let cursor = |(partition, next): (&Partition, &i64)| {
            let end = ends.map_or(i64::MAX, |ends| ends.get(partition).copied().unwrap_or(0));
            Cursor { partition: partition.clone(), next: *next, end, fetching: *next < end }
        };
        let cursors: Vec<Cursor> = starts.iter().map(cursor).collect();
        let consumer: Arc<BaseConsumer<Observer>> = clients.start(&clients.reader(group))?;
        if cursors.iter().any(|cursor| cursor.fetching) {
            connect_soon(consumer.client());
        }
        let mut queue = Queue::new(consumer.clone());
        let wanted = || cursors.iter().filter(|cursor| cursor.fetching);
        wanted().for_each(|cursor| queue.attach(&cursor.partition.topic, cursor.partition.index));
        consumer
            .assign(&partition_list(wanted().map(|cursor| (&cursor.partition, Offset::Offset(cursor.next)))))
            .map_err(while_trying("start fetching"))?;
        Ok(Self {
            cursors,
            has_ends: ends.is_some(),
            known: HashMap::new(),
            waiting: None,
            appetite: 64,
            failure: None,
            queue,
            consumer,
        })
    }

    /// Each partition's next offset, past everything that `fetch` has returned and any gap after it.
    pub fn positions(&self) -> impl Iterator<Item = (&Partition, i64)> {
        self.cursors.iter().map(|cursor| (&cursor.partition, cursor.next))
    }

    pub fn is_done(&self) -> bool {
        self.has_ends && self.cursors.iter().all(|cursor| cursor.next >= cursor.end)
    }

    /// The next chunk, which is empty if nothing came within `wait`. An error is final, as librdkafka goes on past some
    /// messages that it cannot read; the positions stay just before it.
    pub fn fetch(&mut self, wait: Duration) -> Result<Chunk, Error> {
        self.failure.clone().map_or(Ok(()), Err)?;
        serve_events(&self.consumer);
        let mut messages = self.waiting.take().unwrap_or_else(|| self.queue.take(self.appetite, wait));
        let (mut count, mut bytes) = (0, 0);
        for message in messages.as_slice() {
            (count, bytes) = (count + 1, bytes + weight(message));
            if bytes >= budget::CHUNK {
                break;
            }
        }
        self.appetite = (count * budget::CHUNK)
            .checked_div(bytes)
            .unwrap_or(self.appetite)
            .clamp(1, CHUNK_MESSAGES.min(4 * self.appetite));
        self.waiting = (count < messages.as_slice().len()).then(|| messages.split_off(count));
        let mut last = None;
        messages.retain(|message| {
            self.failure.is_none()
                && self.advance(message, &mut last).map_err(|error| self.failure = Some(error)) == Ok(true)
        });
        for cursor in self.cursors.iter_mut().filter(|cursor| cursor.fetching && cursor.next >= cursor.end) {
            cursor.fetching = false;
            // If this fails, what it goes on to fetch is thrown away.
            _ = self.consumer.pause(&partition_list([(&cursor.partition, Offset::Invalid)]));
        }
        Ok(Chunk(messages))
    }

    /// Reads to the ends, or until `take` returns false. A broker that falls silent is an error.
    pub fn for_each<E: From<Error>>(
        mut self,
        mut take: impl FnMut(&Partition, &Message) -> Result<bool, E>,
    ) -> Result<(), E> {
        let mut heard = Instant::now();
        while !self.is_done() {
            let chunk = self.fetch(Duration::from_millis(5))?;
            for (partition, messages) in chunk.runs() {
                for message in messages {
                    if !take(&partition, message)? {
                        return Ok(());
                    }
                }
                heard = Instant::now();
            }
            if heard.elapsed() > 3 * PATIENCE {
                return Err(Error::Hung("send messages").into());
            }
        }
        Ok(())
    }

    /// Moves the message's cursor, and says whether it is one to hand on. `last` saves a look-up for each message.
    #[inline]
    fn advance(&mut self, message: &Message, last: &mut Option<((usize, i32), usize)>) -> Result<bool, Error> {
        let failed = |code| {
            let partition = partition_of(message);
            while_trying(format!("read {partition}"))(KafkaError::MessageConsumption(code)).needs(
                "Read",
                Resource::Topic,
                &partition.topic,
            )
        };
        let at = match last.filter(|(source, _)| *source == message.source()) {
            Some((_, at)) => at,
            None => self
                .look_up(message)
                .ok_or_else(|| failed(message.error().unwrap_or(RDKafkaErrorCode::UnknownPartition)))?,
        };
        *last = Some((message.source(), at));
        let cursor = &mut self.cursors[at];
        let (next, wanted) = match message.error() {
            _ if cursor.next >= cursor.end => return Ok(false),
            None if message.position() < cursor.next => return Err(Error::OutOfRange(cursor.partition.clone())),
            None => (message.position() + 1, message.position() < cursor.end),
            // Transaction markers and compaction leave gaps, which only this tells us to pass.
            Some(RDKafkaErrorCode::PartitionEOF) => (message.position().max(cursor.next), false),
            Some(RDKafkaErrorCode::AutoOffsetReset | RDKafkaErrorCode::LogTruncation) => {
                return Err(Error::OutOfRange(cursor.partition.clone()));
            }
            Some(
                code @ (RDKafkaErrorCode::BadMessage
                | RDKafkaErrorCode::InvalidMessage
                | RDKafkaErrorCode::BadCompression
                | RDKafkaErrorCode::NotImplemented),
            ) => {
                return Err(Error::Unreadable(cursor.partition.clone(), cursor.next, code));
            }
            Some(code) => return Err(failed(code)),
        };
        cursor.next = next.min(cursor.end);
        Ok(wanted)
    }

    fn look_up(&mut self, message: &Message) -> Option<usize> {
        if let Some(at) = self.known.get(&message.source()) {
            return Some(*at);
        }
        let partition = partition_of(message);
        let at = self.cursors.binary_search_by(|cursor| cursor.partition.cmp(&partition)).ok()?;
        self.known.insert(message.source(), at);
        Some(at)
    }
}

impl Drop for Reader {
    fn drop(&mut self) {
        close(&self.consumer);
    }
}
