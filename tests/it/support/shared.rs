//! A scene whose rows may start background hosts.

use std::ops::{Deref, DerefMut};

use super::Scene;

/// Stops its background hosts when dropped. `stop` reaches only those of the scene's own home folder.
pub struct SharedScene(pub Scene);

impl SharedScene {
    pub fn new() -> Self {
        Self(Scene::new())
    }
}

impl Deref for SharedScene {
    type Target = Scene;

    fn deref(&self) -> &Scene {
        &self.0
    }
}

impl DerefMut for SharedScene {
    fn deref_mut(&mut self) -> &mut Scene {
        &mut self.0
    }
}

impl Drop for SharedScene {
    fn drop(&mut self) {
        let _ = self.0.command(&["stop"]).output();
    }
}
