//! Streams one object up in parts.

use bytes::Bytes;
use object_store::{Result, buffered::BufWriter};
use tokio::{io::AsyncWriteExt, runtime::Handle};

use super::Store;

/// The least that S3 takes.
const PART_BYTES: usize = 5 << 20;

/// Dropped before it is finished, it is aborted.
pub struct Upload {
    writer: Option<BufWriter>,
    runtime: Handle,
    written: usize,
}

impl Upload {
    pub(super) fn new(store: &Store, name: &str) -> Result<Self> {
        let writer =
            BufWriter::with_capacity(store.objects.clone(), store.path(name)?, PART_BYTES).with_max_concurrency(2);
        Ok(Self { writer: Some(writer), runtime: store.runtime.clone(), written: 0 })
    }

    /// Blocks while the store is behind.
    pub fn write(&mut self, bytes: Bytes) -> Result<()> {
        self.written += bytes.len();
        self.writer.as_mut().map_or(Ok(()), |writer| self.runtime.block_on(writer.put(bytes)))
    }

    /// How many bytes wait for their part to fill.
    pub fn buffered(&self) -> usize {
        self.written % PART_BYTES
    }

    pub async fn finish(mut self) -> Result<()> {
        let Some(mut writer) = self.writer.take() else { return Ok(()) };
        writer
            .shutdown()
            .await
            .map_err(|source| object_store::Error::Generic { store: "upload", source: source.into() })
    }
}

impl Drop for Upload {
    fn drop(&mut self) {
        if let Some(mut writer) = self.writer.take() {
            self.runtime.spawn(async move { writer.abort().await });
        }
    }
}
