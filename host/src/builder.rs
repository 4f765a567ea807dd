use std::collections::BTreeMap;
use std::ffi::OsString;
use std::path::PathBuf;
use std::sync::Arc;

use cordis_config::row_schema;
use cordis_os::Environment;
use tokio_util::sync::CancellationToken;

use crate::focus::Focus;
use crate::instance::{ClientState, Services};
use crate::layer::Layer;
use crate::lend::Lender;
use crate::library::Bundled;
use crate::listener::Listener;
use crate::loader::Loader;
use crate::rows::Rows;
use crate::{AttachmentStore, ConfigError, Host};

/// The composed rows of a config.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct Dump {
    /// Loadable YAML, with patches applied, includes mounted as groups and expressions unevaluated.
    pub yaml: String,
    /// How many values were masked because they are secrets.
    pub masked: usize,
}

/// Says what a [`Host`] is made of.
#[derive(Default)]
#[must_use]
pub struct Builder {
    loader: Loader,
    attachments: Option<AttachmentStore>,
    focus: Focus,
    watch: bool,
    ignores_pins: bool,
    layers: Vec<Arc<dyn Layer>>,
    client: ClientState,
    plugin_options: BTreeMap<String, OsString>,
}

impl Builder {
    /// No rows, and no plugins but those that rows name by path.
    pub fn new() -> Self {
        Self::default()
    }

    /// The folder and the variables that the config and its rows see. Without this, they see a copy of the process's,
    /// taken when the builder was made.
    pub fn environment(mut self, environment: Environment) -> Self {
        self.loader.environment = environment;
        self
    }

    /// Reads the rows from this file, and their pins from the `cordis.lock` beside it.
    pub fn config(mut self, path: impl Into<PathBuf>) -> Self {
        self.loader.config = Some(path.into());
        self.loader.optional = false;
        self.loader.is_text = false;
        self
    }

    /// Like [`config`](Self::config), but until the file exists it counts as empty.
    pub fn config_if_present(mut self, path: impl Into<PathBuf>) -> Self {
        self = self.config(path);
        self.loader.optional = true;
        self
    }

    /// Takes the rows from this text instead of a file. `name` stands for it in messages, and must not be that of a file.
    /// Such rows have no pins.
    pub fn config_text(mut self, name: &str, text: String) -> Self {
        let path = self.loader.environment.folder().join(name);
        self.loader.sources.provide(&path, text);
        self = self.config(path);
        self.loader.is_text = true;
        self
    }

    /// Adds the rows of the `cordis.yml` in this folder, for as long as the user trusts its content (`cordis-mcp
    /// trust`). Each replaces the config's row of the same name. Without this, no project's file is ever looked at.
    pub fn project(mut self, root: impl Into<PathBuf>) -> Self {
        self.loader.project.root = Some(root.into());
        self
    }

    /// Reads the rows from this file in place of the config, until the [project](Self::project) has once been trusted.
    pub fn config_until_trusted(mut self, path: impl Into<PathBuf>) -> Self {
        self.loader.config_until_trusted = Some(path.into());
        self
    }

    /// Applies this overlay after those given before.
    pub fn patch(mut self, path: impl Into<PathBuf>) -> Self {
        self.loader.patches.push(path.into());
        self
    }

    /// Offers a plugin under these names. `library` is the bytes of its `cdylib`, loaded when a row first needs it.
    pub fn plugin(mut self, names: &[&str], library: &'static [u8]) -> Self {
        let names = names.iter().map(ToString::to_string).collect();
        self.loader.bundled.push(Bundled { names, bytes: library, is_built_with_host: false });
        self
    }

    /// Like [`plugin`](Self::plugin), but neither checks the library nor copies its code, which would be a good part of
    /// a host's start.
    ///
    /// # Safety
    /// The library was built from the same `host-abi` as this host, and needs none of its own code to be relocated.
    #[doc(hidden)]
    #[allow(unsafe_code)]
    pub unsafe fn plugin_built_with_host(mut self, names: &[&str], library: &'static [u8]) -> Self {
        let names = names.iter().map(ToString::to_string).collect();
        self.loader.bundled.push(Bundled { names, bytes: library, is_built_with_host: true });
        self
    }

    /// Gives all plugins a value, whose name and meaning they define.
    pub fn plugin_option(mut self, name: &str, value: impl Into<OsString>) -> Self {
        self.plugin_options.insert(name.into(), value.into());
        self
    }

    /// Lets rows with `scope: project` or `scope: user` share their servers, in background hosts that this executable
    /// runs. It is the path of the `cordis-mcp` command, of the library's version. Without it, each row has its own server.
    pub fn background_executable(self, path: impl Into<PathBuf>) -> Self {
        self.plugin_option(host_abi::BACKGROUND_EXECUTABLE_OPTION, path.into())
    }

    /// Mounts a store for the images in results.
    pub fn attachments(mut self, store: AttachmentStore) -> Self {
        self.attachments = Some(store);
        self
    }

    /// Has every request pass this layer, after those added before.
    pub fn layer(mut self, layer: impl Layer) -> Self {
        self.layers.push(Arc::new(layer));
        self
    }

    /// Tells the rows whom they work for, as JSON whose shape their plugin defines.
    pub fn client(mut self, description: impl Into<String>) -> Self {
        self.client = ClientState::Known(Some(description.into()), Listener::default());
        self
    }

    /// Has the rows that ask whom they work for wait until [`Host::set_client`] says so.
    pub fn expect_client(mut self) -> Self {
        self.client = ClientState::Expected;
        self
    }

    /// Starts only some rows.
    pub fn focus(mut self, focus: Focus) -> Self {
        self.focus = focus;
        self
    }

    /// Lists and runs what the servers offer now, even where `cordis.lock` pins something else. This is for a program
    /// that shows a person the differences, and not for one that has a model.
    pub fn ignore_pins(mut self) -> Self {
        self.ignores_pins = true;
        self
    }

    /// Reloads whenever a file that was read, or a plugin library named by path, has changed and been quiet for 100 ms.
    pub fn watch(mut self) -> Self {
        self.watch = true;
        self
    }

    /// Loads the config, and starts its rows side by side in the background. [`Host::settled`] waits for them.
    ///
    /// # Errors
    /// For a fault of a whole file; nothing starts then. A faulty row is logged, and listed by [`Host::faults`].
    ///
    /// # Panics
    /// Outside a tokio runtime that has timers enabled. In one without I/O, the rows that need it fail.
    pub fn start(mut self) -> Result<Host, ConfigError> {
        let loaded = self.loader.load()?;
        self.plugin_options.insert(host_abi::CONFIG_FILES_OPTION.into(), self.loader.config_files());
        let services = Services {
            lender: Arc::new(Lender::new(self.loader.environment.clone(), self.plugin_options)),
            registry: Default::default(),
            states: Default::default(),
            client: tokio::sync::watch::Sender::new(self.client),
            observers: Default::default(),
            shutdown: CancellationToken::new(),
        };
        let built_in = ["tools", "logger", "credentials"]
            .into_iter()
            .chain(self.attachments.as_ref().map(|_| "attachments"))
            .collect();
        let rows = Arc::new(Rows {
            table: Default::default(),
            services: Arc::new(services),
            built_in,
            focus: self.focus,
            ignores_pins: self.ignores_pins,
        });
        rows.apply(loaded).iter().for_each(|fault| tracing::error!("{fault}"));
        Ok(Host::new(rows, self.loader, self.attachments, self.layers, self.watch))
    }

    /// Composes the rows without starting any.
    pub fn dump(mut self) -> Result<Dump, ConfigError> {
        self.loader.dump().map(|(yaml, masked)| Dump { yaml, masked })
    }

    /// The JSON Schema of a config file, with the config of each offered plugin.
    pub fn schema(&self) -> serde_json::Value {
        let known = self
            .loader
            .bundled
            .iter()
            .filter_map(|bundled| Some((bundled.names.clone(), bundled.load().ok()?.schema())));
        row_schema(known.collect())
    }
}
