//! A local folder as an object store whose writes survive a power cut.
//!
//! An object is written under a hidden name, synced, and only then given its own, after which its folders are synced.
//! So no reader sees an object, and Kafka hears of no commit, that the disk could still lose part of.

use std::{fmt, fs::File, io, path::PathBuf, sync::Arc};

use async_trait::async_trait;
use futures::stream::BoxStream;
use object_store::{
    CopyOptions, Error, GetOptions, GetResult, ListResult, MultipartUpload, ObjectMeta, ObjectStore, ObjectStoreExt,
    PutMode, PutMultipartOptions, PutOptions, PutPayload, PutResult, Result, UploadPart, local::LocalFileSystem,
    path::Path,
};

use crate::failpoint;

#[derive(Debug, Clone)]
pub struct SyncedFolder {
    files: Arc<LocalFileSystem>,
    /// Folders are synced up to this one.
    root: PathBuf,
}

impl SyncedFolder {
    pub fn new(root: PathBuf) -> Self {
        Self { files: Arc::new(LocalFileSystem::new()), root }
    }

    async fn publish(&self, hidden: &Path, location: &Path, mode: &PutMode) -> Result<()> {
        let file = self.files.path_to_filesystem(hidden)?;
        let folders =
            file.ancestors().skip(1).take_while(|folder| folder.starts_with(&self.root)).map(PathBuf::from).collect();
        let rename = async {
            sync(vec![file]).await?;
            match mode {
                PutMode::Overwrite => self.files.rename(hidden, location).await,
                _ => self.files.rename_if_not_exists(hidden, location).await,
            }
        };
        if let Err(error) = rename.await {
            _ = self.files.delete(hidden).await;
            return Err(error);
        }
        sync(folders).await
    }
}

fn hidden_name(location: &Path) -> Result<Path> {
    let folder = location.as_ref().rsplit_once('/').map_or("", |(folder, _)| folder);
    Ok(Path::parse(format!("{folder}/.deltasift-{:016x}.tmp", fastrand::u64(..)))?)
}

pub async fn sync(paths: Vec<PathBuf>) -> Result<()> {
    let synced =
        tokio::task::spawn_blocking(move || paths.iter().try_for_each(|path| File::open(path)?.sync_all())).await?;
    synced.map_err(failure)
}

pub fn failure(source: io::Error) -> Error {
    Error::Generic { store: "LocalFileSystem", source: source.into() }
}

fn available(step: &str) -> Result<()> {
    if failpoint::reach(step) { Err(failure(io::Error::other("a test made the store fail"))) } else { Ok(()) }
}

impl fmt::Display for SyncedFolder {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.root.display().fmt(f)
    }
}

#[async_trait]
impl ObjectStore for SyncedFolder {
    async fn put_opts(&self, location: &Path, payload: PutPayload, options: PutOptions) -> Result<PutResult> {
        available("store-write")?;
        let hidden = hidden_name(location)?;
        // Renaming keeps the ETag.
        let result = self.files.put(&hidden, payload).await?;
        let mode = if failpoint::reach("store-overwrites") { PutMode::Overwrite } else { options.mode };
        self.publish(&hidden, location, &mode).await.map(|()| result)
    }

    async fn put_multipart_opts(
        &self,
        location: &Path,
        options: PutMultipartOptions,
    ) -> Result<Box<dyn MultipartUpload>> {
        available("store-write")?;
        let hidden = hidden_name(location)?;
        let parts = self.files.put_multipart_opts(&hidden, options).await?;
        Ok(Box::new(Upload { folder: self.clone(), parts, hidden, location: location.clone() }))
    }

    async fn get_opts(&self, location: &Path, options: GetOptions) -> Result<GetResult> {
        available("store-read")?;
        self.files.get_opts(location, options).await
    }

    fn delete_stream(&self, locations: BoxStream<'static, Result<Path>>) -> BoxStream<'static, Result<Path>> {
        self.files.delete_stream(locations)
    }

    fn list(&self, prefix: Option<&Path>) -> BoxStream<'static, Result<ObjectMeta>> {
        self.files.list(prefix)
    }

    fn list_with_offset(&self, prefix: Option<&Path>, offset: &Path) -> BoxStream<'static, Result<ObjectMeta>> {
        self.files.list_with_offset(prefix, offset)
    }

    async fn list_with_delimiter(&self, prefix: Option<&Path>) -> Result<ListResult> {
        self.files.list_with_delimiter(prefix).await
    }

    async fn copy_opts(&self, from: &Path, to: &Path, options: CopyOptions) -> Result<()> {
        self.files.copy_opts(from, to, options).await
    }
}

#[derive(Debug)]
struct Upload {
    folder: SyncedFolder,
    parts: Box<dyn MultipartUpload>,
    hidden: Path,
    location: Path,
}

#[async_trait]
impl MultipartUpload for Upload {
    fn put_part(&mut self, data: PutPayload) -> UploadPart {
        self.parts.put_part(data)
    }

    async fn complete(&mut self) -> Result<PutResult> {
        let result = self.parts.complete().await?;
        self.folder.publish(&self.hidden, &self.location, &PutMode::Overwrite).await.map(|()| result)
    }

    async fn abort(&mut self) -> Result<()> {
        self.parts.abort().await
    }
}
