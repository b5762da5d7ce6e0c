//! The place where a table lives. Calls block, and must come from threads outside the async runtime.

mod local;
mod upload;

use std::{fs, io, path::PathBuf, sync::Arc, time::Duration};

use bytes::Bytes;
use futures::{StreamExt, TryStreamExt, stream};
use local::SyncedFolder;
pub use object_store::{Error, Result};
use object_store::{ObjectMeta, ObjectStore, ObjectStoreExt, PutMode, PutResult, path::Path};
use tokio::runtime::Handle;
pub use upload::Upload;
use url::Url;

use crate::{
    config::{Problem, TableSpec},
    failpoint,
};

/// Objects are named by their path below the table's root.
#[derive(Debug, Clone)]
pub struct Store {
    pub objects: Arc<dyn ObjectStore>,
    pub url: Url,
    pub runtime: Handle,
    root: Path,
    folder: PathBuf,
}

impl Store {
    /// Touches nothing.
    pub fn locate(spec: &TableSpec, runtime: Handle) -> Result<Self, Problem> {
        let problem = |message: String| Problem::at("table.uri", message);
        let folder = match Url::parse(&spec.uri).ok().filter(|_| spec.uri.contains("://")) {
            None if spec.uri.starts_with("~/") => {
                return Err(problem("`~` is not expanded here".into()).help("write ${HOME}"));
            }
            None => PathBuf::from(&spec.uri),
            Some(url) if url.scheme() == "file" => {
                url.to_file_path().map_err(|()| problem("a file URL starts with file:///".into()))?
            }
            Some(url) => {
                return Err(
                    problem(format!("`{}://` tables are not supported yet", url.scheme())).help("use a local path")
                );
            }
        };
        let unusable = |cause: &dyn std::fmt::Display| problem(format!("this path cannot be used: {cause}"));
        let folder = resolve(&folder).map_err(|error| unusable(&error))?;
        let url = Url::from_directory_path(&folder).map_err(|()| unusable(&"it is not absolute"))?;
        let root = Path::from_url_path(url.path()).map_err(|error| unusable(&error))?;
        Ok(Self { objects: Arc::new(SyncedFolder::new(folder.clone())), url, runtime, root, folder })
    }

    /// Where the table is, for people.
    pub fn name(&self) -> String {
        self.folder.display().to_string()
    }

    /// Checks that the store can be written, and says whether it refuses to create an object twice.
    pub fn honours_put_if_absent(&self) -> Result<bool> {
        fs::create_dir_all(&self.folder).map_err(local::failure)?;
        let name = format!("_deltasift/probe-{:016x}", fastrand::u64(..));
        self.put(&name, Bytes::new())?;
        let second = self.runtime.block_on(self.create_async(self.path(&name)?, Bytes::new()));
        self.delete(&name)?;
        Ok(second?.is_none())
    }

    pub fn get(&self, name: &str) -> Result<Option<(Bytes, ObjectMeta)>> {
        unless_absent(self.runtime.block_on(async {
            let object = self.objects.get(&self.path(name)?).await?;
            let meta = object.meta.clone();
            Ok((object.bytes().await?, meta))
        }))
    }

    pub fn head(&self, name: &str) -> Result<Option<ObjectMeta>> {
        unless_absent(self.runtime.block_on(self.objects.head(&self.path(name)?)))
    }

    pub fn put(&self, name: &str, bytes: Bytes) -> Result<()> {
        self.runtime.block_on(self.objects.put(&self.path(name)?, bytes.into())).map(drop)
    }

    /// Put-if-absent: `None` if the object is there. After an error it may have been created, or may yet be.
    pub fn create(&self, name: &str, bytes: Bytes) -> Result<Option<PutResult>> {
        let put = self.create_async(self.path(name)?, bytes);
        let lost = || Err(Error::Generic { store: "test", source: "the answer was lost".into() });
        if failpoint::reach("put-lands-late") {
            let delay = Duration::from_millis(fastrand::u64(..100));
            self.runtime.spawn(async move { (tokio::time::sleep(delay).await, put.await) });
            return lost();
        }
        let result = self.runtime.block_on(put);
        if failpoint::reach("put-answer-lost") { lost() } else { result }
    }

    pub fn sync_folder(&self, name: &str) -> Result<()> {
        self.runtime.block_on(local::sync(vec![self.folder.join(name)]))
    }

    pub fn upload(&self, name: &str) -> Result<Upload> {
        Upload::new(self, name)
    }

    /// Finishes several uploads at a time.
    pub fn finish(&self, uploads: Vec<Upload>) -> Result<()> {
        self.runtime.block_on(stream::iter(uploads).map(Upload::finish).buffer_unordered(16).try_collect())
    }

    pub fn delete(&self, name: &str) -> Result<()> {
        unless_absent(self.runtime.block_on(self.objects.delete(&self.path(name)?))).map(drop)
    }

    /// The file names of the objects below `folder`.
    pub fn list(&self, folder: &str) -> Result<Vec<String>> {
        let folder = self.path(folder)?;
        let names =
            self.objects.list(Some(&folder)).map_ok(|object| object.location.filename().unwrap_or_default().to_owned());
        self.runtime.block_on(names.try_collect())
    }

    fn create_async(&self, path: Path, bytes: Bytes) -> impl Future<Output = Result<Option<PutResult>>> + use<> {
        let objects = self.objects.clone();
        async move {
            match objects.put_opts(&path, bytes.into(), PutMode::Create.into()).await {
                Err(Error::AlreadyExists { .. }) => Ok(None),
                other => other.map(Some),
            }
        }
    }

    fn path(&self, name: &str) -> Result<Path> {
        Ok(Path::parse(format!("{}/{name}", self.root))?)
    }
}

fn unless_absent<T>(result: Result<T>) -> Result<Option<T>> {
    match result {
        Err(Error::NotFound { .. }) => Ok(None),
        other => other.map(Some),
    }
}

/// The canonical form of a path whose end need not exist yet.
fn resolve(path: &std::path::Path) -> io::Result<PathBuf> {
    let path = std::path::absolute(path)?;
    let existing = path.ancestors().find(|ancestor| ancestor.exists()).unwrap_or(&path);
    Ok(existing
        .canonicalize()?
        .components()
        .chain(path.strip_prefix(existing).map_err(io::Error::other)?.components())
        .collect())
}
