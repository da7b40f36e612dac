//! Loads the option `validate.crds`.

use anyhow::{Result, bail};
use cluster::object::Object;
use serde_json::Value;

use super::{Loaded, Loader};

impl Loader<'_> {
    /// The CRDs in these files and folders on the controller. Their other documents are ignored.
    pub fn crds(&self, paths: &[String]) -> Result<Vec<Value>> {
        let mut crds = Vec::new();
        for path in paths {
            let (entry, mut loaded) = (self.files().find_file_or_template(path)?, Loaded::default());
            let mut loader = Loader { loaded: &mut loaded, ..*self };
            if entry.path.is_dir() {
                loader.directory(&entry, None, 0)?
            } else {
                loader.file(&entry, None)?
            }
            let known = crds.len();
            crds.extend(loaded.documents.into_iter().map(|document| document.object).filter(Value::is_crd));
            if crds.len() == known {
                bail!(
                    "{path} was given for its CRDs, and holds none. Name a file or folder with CustomResourceDefinitions."
                );
            }
        }
        Ok(crds)
    }
}
