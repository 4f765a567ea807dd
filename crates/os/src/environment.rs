//! The working folder and the variables that library code is given in place of the process's own.

use std::collections::BTreeMap;
use std::ffi::{OsStr, OsString};
use std::path::{Path, PathBuf};
use std::sync::Arc;

/// Where programs are looked for when there is no `PATH`.
pub const DEFAULT_PATH: &str = "/usr/local/bin:/usr/bin:/bin";

/// A working folder and environment variables. It is cheap to clone.
///
/// ```
/// let environment = cordis_os::Environment::new("/work", [("HOME", "/home/me")]);
/// assert_eq!(environment.config_folder().unwrap().to_str(), Some("/home/me/.config/cordis-mcp"));
/// ```
#[derive(Clone, PartialEq, Eq)]
pub struct Environment {
    folder: Arc<Path>,
    variables: Arc<BTreeMap<OsString, OsString>>,
}

impl Environment {
    /// Relative paths count from `folder`, which should be absolute.
    pub fn new(
        folder: impl AsRef<Path>,
        variables: impl IntoIterator<Item = (impl Into<OsString>, impl Into<OsString>)>,
    ) -> Self {
        let variables = variables.into_iter().map(|(name, value)| (name.into(), value.into())).collect();
        Self { folder: folder.as_ref().into(), variables: Arc::new(variables) }
    }

    /// A copy of this process's folder and variables, as they are now.
    pub fn of_process() -> Self {
        // A folder that has been deleted has no path, but absolute paths must still work from it.
        Self::new(std::env::current_dir().unwrap_or_else(|_| ".".into()), std::env::vars_os())
    }

    /// The same with one variable set.
    #[must_use]
    pub fn with(mut self, name: impl Into<OsString>, value: impl Into<OsString>) -> Self {
        Arc::make_mut(&mut self.variables).insert(name.into(), value.into());
        self
    }

    /// The working folder.
    pub fn folder(&self) -> &Path {
        &self.folder
    }

    /// All variables, sorted by name.
    pub fn variables(&self) -> impl Iterator<Item = (&OsStr, &OsStr)> {
        self.variables.iter().map(|(name, value)| (name.as_os_str(), value.as_os_str()))
    }

    /// The value of a variable.
    pub fn var(&self, name: &str) -> Option<&OsStr> {
        self.variables.get(OsStr::new(name)).map(OsString::as_os_str)
    }

    /// The value of a variable, if it is UTF-8.
    pub fn text(&self, name: &str) -> Option<&str> {
        self.var(name)?.to_str()
    }

    /// The `PATH` for our own shell scripts. The system's folders come first, but not every system has its tools there.
    #[cfg(not(target_os = "macos"))]
    pub(crate) fn path_for_scripts(&self) -> OsString {
        let mut path = OsString::from(DEFAULT_PATH);
        if let Some(own) = self.var("PATH") {
            path.push(":");
            path.push(own);
        }
        path
    }

    /// `HOME`, or else the home folder of the user's account.
    pub fn home(&self) -> Option<PathBuf> {
        let named = self.var("HOME").filter(|home| !home.is_empty()).map(PathBuf::from);
        named.or_else(|| Some(nix::unistd::User::from_uid(nix::unistd::getuid()).ok()??.dir))
    }

    /// Our folder for files that the user edits.
    pub fn config_folder(&self) -> Option<PathBuf> {
        self.own_folder("XDG_CONFIG_HOME", Some(".config"))
    }

    /// Our folder for files that are kept between runs.
    pub fn state_folder(&self) -> Option<PathBuf> {
        self.own_folder("XDG_STATE_HOME", Some(".local/state"))
    }

    /// Our folder for files that can be made again, and so may be deleted at any time.
    pub fn cache_folder(&self) -> Option<PathBuf> {
        self.own_folder("XDG_CACHE_HOME", Some(".cache"))
    }

    /// Our folder for what servers keep.
    pub fn data_folder(&self) -> Option<PathBuf> {
        self.own_folder("XDG_DATA_HOME", Some(".local/share"))
    }

    /// Our folder for sockets.
    pub fn runtime_folder(&self) -> Option<PathBuf> {
        self.own_folder("XDG_RUNTIME_DIR", None)
    }

    /// Follows the XDG conventions, by which a relative path in the variable is ignored.
    fn own_folder(&self, variable: &str, under_home: Option<&str>) -> Option<PathBuf> {
        let named = self.var(variable).map(PathBuf::from).filter(|path| path.is_absolute());
        Some(named.or_else(|| Some(self.home()?.join(under_home?)))?.join("cordis-mcp"))
    }
}
