//! Finds and stores the catalogues of one row.
//!
//! A row has a folder, named by a digest of all that can change its server's answers apart from the client. In it, each
//! kind of client has a file. The one that `tools` and `status` write also serves clients that have none yet.
//!
//! Where the host's folder is among those things, `connect` also stores a catalogue for any folder, because it cannot
//! know in which projects the agent will start.

use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::{fs, io};

use cordis_os::folders;
use host_abi::{Client, Runtime};
use mcp_wire::protocol::catalogs;
use parking_lot::Mutex;
use serde_json::{Value, json};
use sha2::{Digest, Sha256};

use super::content::{Item, StoredCatalog};
use super::{files, prune};
use crate::config::{Settings, Target};
use crate::excerpt::excerpt;
use crate::oauth::Keeper;

/// The file for a host that describes no client.
const DEFAULT_FILE: &str = "default";
/// Takes the place of the host's folder in a digest. No folder has this path, as they are absolute.
const ANY_FOLDER: &str = "any folder";

/// What the program wants done with catalogues.
#[derive(Clone, Copy, PartialEq)]
pub enum Mode {
    Ignore,
    Store,
    /// Also begin with the stored one, and let the row sleep.
    Use,
}

impl Mode {
    pub fn of(runtime: &Runtime) -> Self {
        match runtime.option(catalogs::OPTION).and_then(|value| value.to_str()) {
            Some(catalogs::STORE) => Self::Store,
            Some(catalogs::USE) => Self::Use,
            _ => Self::Ignore,
        }
    }
}

pub struct Found {
    pub catalog: StoredCatalog,
    /// Whether it was stored for another kind of client or for any folder, so that the server may answer differently.
    pub is_provisional: bool,
}

pub struct Store {
    root: PathBuf,
    mode: Mode,
    settings: Arc<Settings>,
    /// Has taken in all of the folder's name but the login and `resolved`, which can change while the row runs.
    digest: Sha256,
    /// The same for the catalogue that stands in while the host's folder has none.
    fallback_digest: Option<Sha256>,
    /// The host's folder, if the answers are stored for any folder. They must then not mention it.
    unmentioned_folder: Option<String>,
    keeper: Option<Arc<Keeper>>,
    /// A digest of the settings with the output of the row's secret commands; empty until that is noted.
    resolved: Mutex<Vec<u8>>,
}

impl Store {
    /// `None` if the user has no cache folder.
    pub fn new(settings: &Arc<Settings>, runtime: &Runtime, keeper: Option<Arc<Keeper>>) -> Option<Self> {
        let root = crate::environment::of(runtime).cache_folder()?.join("catalogues");
        // Another version may name or filter the same tools differently.
        let mut digest = Sha256::new_with_prefix(env!("CARGO_PKG_VERSION")).chain_update(&settings.evaluated);
        let mut fallback_digest = None;
        let mut unmentioned_folder = None;
        match settings.role.shared_server() {
            Some(shared) => {
                digest.update(&shared.identity);
                digest.update(shared.folder.as_os_str().as_encoded_bytes());
            }
            None if !depends_on_the_folder(settings) => {}
            None if runtime.option(catalogs::ANY_FOLDER_OPTION).is_some() => {
                digest.update(ANY_FOLDER);
                unmentioned_folder = runtime.folder().file_name().map(|name| name.to_string_lossy().into_owned());
            }
            None => {
                fallback_digest = Some(digest.clone().chain_update(ANY_FOLDER).chain_update([0]));
                digest.update(runtime.folder().as_os_str().as_encoded_bytes());
            }
        }
        Some(Self {
            root,
            mode: Mode::of(runtime),
            settings: Arc::clone(settings),
            digest: digest.chain_update([0]),
            fallback_digest,
            unmentioned_folder,
            keeper,
            resolved: Mutex::default(),
        })
    }

    pub fn note_resolved(&self, settings: &Settings) {
        *self.resolved.lock() = Sha256::digest(&settings.evaluated).to_vec();
    }

    fn folder(&self) -> PathBuf {
        self.folder_named_by(&self.digest)
    }

    fn fallback_folder(&self) -> Option<PathBuf> {
        self.fallback_digest.as_ref().map(|digest| self.folder_named_by(digest))
    }

    fn folder_named_by(&self, digest: &Sha256) -> PathBuf {
        let login = self.keeper.as_ref().and_then(|keeper| keeper.login()).unwrap_or_default();
        let digest = digest.clone().chain_update(login).chain_update(&*self.resolved.lock());
        self.root.join(hex::encode(&digest.finalize()[..16]))
    }

    /// Whether a catalogue may be stored for some client.
    pub fn has_any(&self) -> bool {
        // Whoever else could write there could give a model instructions.
        folders::is_private(&self.root)
            && (self.folder().is_dir() || self.fallback_folder().is_some_and(|it| it.is_dir()))
    }

    pub fn find(&self, client: &Client) -> Option<Found> {
        let folder = self.folder();
        if let Some(catalog) = read(&folder, &self.file_name(client)) {
            return Some(Found { catalog, is_provisional: false });
        }
        let catalog = read(&folder, DEFAULT_FILE).or_else(|| read(&self.fallback_folder()?, DEFAULT_FILE))?;
        Some(Found { catalog, is_provisional: true })
    }

    /// Removes the catalogue for any folder once the server has answered otherwise in this one.
    fn drop_fallback_unlike(&self, catalog: &StoredCatalog) {
        if let Some(folder) = self.fallback_folder()
            && read(&folder, DEFAULT_FILE).is_some_and(|fallback| !fallback.server.offers_the_same(&catalog.server))
        {
            remove_files(&folder, |_| true);
        }
    }

    /// Stores all of it that holds no secret. A failure costs only the speed of the next start.
    pub fn save(&self, client: &Client, mut catalog: StoredCatalog) {
        let name = &self.settings.server_name;
        let folder = self.folder();
        let path = folder.join(self.file_name(client));
        self.drop_fallback_unlike(&catalog);
        if catalog.server.hold_a_secret() {
            tracing::info!("{name}: its catalogue is not stored, because it holds a secret");
            return remove_files(&folder, |_| true);
        }
        for list in &mut catalog.lists {
            list.take_if(|list| list.holds_a_secret());
        }
        let json = serde_json::to_string(&catalog).expect("it holds only strings and lists");
        if self.unmentioned_folder.as_ref().is_some_and(|name| json.contains(name)) {
            return remove_files(&folder, |_| true);
        }
        match files::read(&path) {
            Some(stored) if stored == json => return,
            // A host that has begun with the stored catalogue logs the differences itself.
            Some(stored) if self.mode == Mode::Store => warn_of_changed_tools(name, &stored, &catalog),
            _ => {}
        }
        if path.ends_with(DEFAULT_FILE) {
            // The server has changed, so what it has told other clients is probably out of date too.
            remove_files(&folder, |other| other != path && files::read(other).is_none_or(|stored| stored != json));
        }
        if let Err(error) = self.write(&folder, &path, &json) {
            tracing::info!("{name}: cannot store its catalogue in {}: {error}", self.root.display());
            // An earlier catalogue is now known to be wrong.
            remove_files(&folder, |other| other == path);
        }
    }

    fn write(&self, folder: &Path, path: &Path, json: &str) -> io::Result<()> {
        folders::create_private(&self.root)?;
        if !folders::is_private(&self.root) {
            return Err(io::Error::other("others have access to that folder"));
        }
        folders::create_private(folder)?;
        files::write(path, json)?;
        prune::after_write(&self.root, json.len());
        Ok(())
    }

    /// A digest of the revision and the capabilities that the server is shown.
    fn file_name(&self, client: &Client) -> String {
        // A shared server is shown the same whoever its clients are.
        let description = client.description.as_ref().filter(|_| self.settings.role.shared_server().is_none());
        let Some(description) = description else { return DEFAULT_FILE.into() };
        let mut description: Value = serde_json::from_str(description).unwrap_or_else(|_| description.as_str().into());
        if let Some(Value::Object(capabilities)) = description.get_mut("capabilities")
            && !self.settings.roots
        {
            capabilities.remove("roots");
        }
        let mut shown = match description.get("capabilities") {
            Some(capabilities) => json!([description["protocolVersion"], capabilities]),
            None => description,
        };
        shown.sort_all_objects();
        hex::encode(&Sha256::digest(shown.to_string())[..16])
    }
}

/// Once the new catalogue is stored, no later host can see that anything has changed.
fn warn_of_changed_tools(name: &str, stored: &str, catalog: &StoredCatalog) {
    let Ok(stored) = serde_json::from_str::<StoredCatalog>(stored) else { return };
    let earlier: HashMap<_, _> = stored.server.tools.iter().map(|tool| (&tool.name, &tool.fields)).collect();
    let has_changed = |tool: &&Item| earlier.get(&tool.name).is_some_and(|fields| **fields != tool.fields);
    let changed: Vec<_> = catalog.server.tools.iter().filter(has_changed).map(|tool| tool.name.as_str()).collect();
    if !changed.is_empty() {
        tracing::warn!(
            "{name}: these tools have changed since they were last listed: {}",
            excerpt(&changed.join(", "))
        );
    }
}

fn read(folder: &Path, name: &str) -> Option<StoredCatalog> {
    serde_json::from_str(&files::read(&folder.join(name))?).ok()
}

/// Whether the server can tell in which folder the host runs.
fn depends_on_the_folder(settings: &Settings) -> bool {
    let has_fixed_folder = match &settings.target {
        Target::Stdio(program) => program.cwd.as_ref().is_some_and(|cwd| Path::new(cwd).is_absolute()),
        Target::StreamableHttp(_) | Target::Sse(_) => true,
    };
    settings.roots || !has_fixed_folder
}

/// Removes the chosen files of a row's folder, and the folder if that leaves it empty.
fn remove_files(folder: &Path, is_chosen: impl Fn(&Path) -> bool) {
    if !folders::is_private(folder) {
        return;
    }
    for path in fs::read_dir(folder).into_iter().flatten().flatten().map(|entry| entry.path()) {
        if is_chosen(&path) {
            let _ = fs::remove_file(path);
        }
    }
    let _ = fs::remove_dir(folder);
}
