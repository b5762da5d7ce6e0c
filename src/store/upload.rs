//! Streams one object up in parts.

use std::{io, mem, sync::Arc, time::Duration};

use object_store::{
    Error, MultipartUpload, ObjectStore, ObjectStoreExt, PutPayload, PutPayloadMut, Result, path::Path,
};
use tokio::{runtime::Handle, task::JoinSet, time};

/// The least that S3 takes. Some stores also want all parts but the last to be equal.
const PART_BYTES: usize = 5 << 20;
/// A part is gathered in blocks of this size, which the allocator can hand out again and again.
const BLOCK_BYTES: usize = 32 << 10;
const PARTS_IN_FLIGHT: usize = 2;
/// An abort is most often needed during an outage, so it is tried for about an hour, at pauses that double.
const ABORT_TRIES: u32 = 12;

/// An object smaller than a part takes one request. Dropped before it is finished, it is aborted.
pub struct Upload {
    objects: Arc<dyn ObjectStore>,
    path: Path,
    runtime: Handle,
    waiting: PutPayloadMut,
    parts: Option<Box<dyn MultipartUpload>>,
    in_flight: JoinSet<Result<()>>,
}

impl Upload {
    pub(super) fn new(objects: Arc<dyn ObjectStore>, path: Path, runtime: Handle) -> Self {
        Self { objects, path, runtime, waiting: empty(), parts: None, in_flight: JoinSet::new() }
    }

    /// Moves it out of a writer that only lends it.
    pub fn take(&mut self) -> Self {
        mem::replace(self, Self::new(self.objects.clone(), self.path.clone(), self.runtime.clone()))
    }

    /// The memory of the bytes that wait for their part to fill.
    pub fn buffered(&self) -> usize {
        self.waiting.content_length().next_multiple_of(BLOCK_BYTES)
    }

    pub(super) async fn finish(mut self) -> Result<()> {
        if self.parts.is_none() {
            let whole = self.take_waiting();
            return self.objects.put(&self.path, whole).await.map(drop);
        }
        if !self.waiting.is_empty() {
            self.send_part().await?;
        }
        self.wait_for_parts(0).await?;
        self.parts.as_mut().expect("a part has been sent").complete().await?;
        self.parts = None;
        Ok(())
    }

    async fn send_part(&mut self) -> Result<()> {
        self.wait_for_parts(PARTS_IN_FLIGHT - 1).await?;
        let part = self.take_waiting();
        let parts = match &mut self.parts {
            Some(parts) => parts,
            none => none.insert(self.objects.put_multipart(&self.path).await?),
        };
        self.in_flight.spawn(parts.put_part(part));
        Ok(())
    }

    async fn wait_for_parts(&mut self, most: usize) -> Result<()> {
        while self.in_flight.len() > most {
            self.in_flight.join_next().await.expect("the set is not empty")??;
        }
        Ok(())
    }

    fn take_waiting(&mut self) -> PutPayload {
        mem::replace(&mut self.waiting, empty()).freeze()
    }
}

fn empty() -> PutPayloadMut {
    PutPayloadMut::new().with_block_size(BLOCK_BYTES)
}

/// It blocks while the store is behind. After an error the upload lacks a part, and must not be finished.
impl io::Write for Upload {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let taken = bytes.len().min(PART_BYTES - self.waiting.content_length());
        self.waiting.extend_from_slice(&bytes[..taken]);
        if self.waiting.content_length() == PART_BYTES {
            self.runtime.clone().block_on(self.send_part()).map_err(io::Error::other)?;
        }
        Ok(taken)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

impl Drop for Upload {
    fn drop(&mut self) {
        let Some(mut parts) = self.parts.take() else { return };
        let mut in_flight = mem::take(&mut self.in_flight);
        let aborted = self.runtime.spawn(async move {
            in_flight.shutdown().await;
            for attempt in 0..ABORT_TRIES {
                if matches!(parts.abort().await, Ok(()) | Err(Error::NotFound { .. })) {
                    return;
                }
                time::sleep(Duration::from_secs(1 << attempt)).await;
            }
        });
        // The process may be about to end.
        if Handle::try_current().is_err() {
            self.runtime.block_on(async { drop(time::timeout(Duration::from_secs(1), aborted).await) });
        }
    }
}
