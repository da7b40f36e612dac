//! Counts the uses of each module, and says whether kubernetes.core and Python's client are still needed.

use std::collections::BTreeMap;

/// What a name needs for as long as it stays.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Need {
    /// kubernetes.core, which needs the client in turn.
    Collection,
    Client,
}

#[derive(Default)]
pub struct Totals {
    pub by_name: BTreeMap<String, Count>,
    /// How many roles, includes and files may hold tasks that were not read.
    pub unread: usize,
}

#[derive(Default)]
pub struct Count {
    pub renamed: usize,
    pub staying: usize,
    need: Option<Need>,
}

impl Totals {
    pub fn add(&mut self, name: &str, need: Need, stays: bool) {
        let count = self.by_name.entry(name.into()).or_default();
        if stays {
            count.staying += 1;
            count.need = Some(count.need.map_or(need, |known| known.min(need)));
        } else {
            count.renamed += 1;
        }
    }

    /// It holds once the renames are written.
    pub fn verdict(&self) -> String {
        let staying = self.by_name.iter().filter(|(_, count)| count.staying > 0);
        let in_the_way =
            Vec::from_iter(staying.map(|(name, count)| format!("{name} ({})", count.staying))).join(", ");
        let unread = format!("{} of the roles, includes and files could not be read. See above", self.unread);
        match (self.by_name.values().filter_map(|count| count.need).min(), self.unread) {
            (None, 0) => "kubernetes.core and Python's Kubernetes client can be uninstalled.".into(),
            (None, _) => format!(
                "nothing that was read needs kubernetes.core or Python's Kubernetes client, but {unread}."
            ),
            (Some(Need::Client), 0) => {
                format!(
                    "kubernetes.core can be uninstalled, but Python's Kubernetes client is still needed for: {in_the_way}."
                )
            }
            (Some(Need::Client), _) => {
                format!("Python's Kubernetes client is still needed for: {in_the_way}. And {unread}.")
            }
            (Some(Need::Collection), _) => {
                format!("kubernetes.core and Python's Kubernetes client are still needed for: {in_the_way}.")
            }
        }
    }
}
