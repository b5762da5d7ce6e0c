//! Streams one object up in parts.

use std::{mem, sync::Arc, time::Duration};

use bytes::Bytes;
use object_store::{Error, MultipartUpload, ObjectStore, ObjectStoreExt, PutPayload, Result, path::Path};
use tokio::{runtime::Handle, task::JoinSet, time};

use super::Store;

/// The least that S3 takes. Some stores also want all parts but the last to be equal.
const PART_BYTES: usize = 5 << 20;
const PARTS_IN_FLIGHT: usize = 2;
/// An abort is most often needed during an outage, so it is tried for about an hour, at pauses that double.
const ABORT_TRIES: u32 = 12;

/// An object smaller than a part takes one request. Dropped before it is finished, it is aborted.
pub struct Upload {
    objects: Arc<dyn ObjectStore>,
    path: Path,
    runtime: Handle,
    waiting: Vec<Bytes>,
    written: usize,
    parts: Option<Box<dyn MultipartUpload>>,
    in_flight: JoinSet<Result<()>>,
}

impl Upload {
    pub(super) fn new(store: &Store, path: Path) -> Self {
        let (objects, runtime) = (store.objects.clone(), store.runtime.clone());
        Self { objects, path, runtime, waiting: Vec::new(), written: 0, parts: None, in_flight: JoinSet::new() }
    }

    /// Blocks while the store is behind.
    pub fn write(&mut self, mut bytes: Bytes) -> Result<()> {
        while !bytes.is_empty() {
            let piece = bytes.split_to(bytes.len().min(PART_BYTES - self.buffered()));
            self.written += piece.len();
            self.waiting.push(piece);
            if self.buffered() == 0 {
                self.runtime.clone().block_on(self.send_part())?;
            }
        }
        Ok(())
    }

    /// How many bytes wait for their part to fill.
    pub fn buffered(&self) -> usize {
        self.written % PART_BYTES
    }

    pub(super) async fn finish(mut self) -> Result<()> {
        if self.written < PART_BYTES {
            let whole = self.take_waiting();
            return self.objects.put(&self.path, whole).await.map(drop);
        }
        if !self.waiting.is_empty() {
            self.send_part().await?;
        }
        self.wait_for_parts(0).await?;
        let broken = || Error::Generic { store: "upload", source: "it was never begun".into() };
        self.parts.as_mut().ok_or_else(broken)?.complete().await?;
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
        mem::take(&mut self.waiting).into_iter().collect()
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
