//! Compares the objects that the passes of one task declare for a set that they prune.

use std::collections::BTreeSet;

use anyhow::Result;
use cluster::object::conventions::helm::Hook;
use serde::{Deserialize, Serialize};

use super::cluster_id::ClusterId;
use super::{Page, entries, id_of};
use crate::engine::digest::digest;
use crate::engine::frontend::Caller;
use crate::engine::history::Origin;
use crate::engine::manifest::{Document, hashed};
use crate::engine::plan::Options;
use crate::engine::plan::set::one_declaration::Peer;

#[derive(Clone, Serialize, Deserialize)]
struct Entry {
    pass: String,
    origin: Origin,
    cluster: ClusterId,
    /// A digest of the ids.
    members: String,
}

/// A pass that has noted its objects. It travels with the job.
#[derive(Serialize, Deserialize)]
pub struct Registration {
    page: Page,
    ours: Entry,
    earlier: Vec<Entry>,
}

impl Registration {
    pub fn new(
        options: &Options,
        caller: &Caller,
        cluster: ClusterId,
        origin: Origin,
        documents: &[Document],
    ) -> Result<Self> {
        let subject = format!("set {} {:?} {:?}", caller.task, options.namespace, options.apply_set);
        let page = Page::new(&caller.ledger, &subject);
        let ours = Entry { pass: caller.pass.clone(), origin, cluster, members: members(options, documents) };
        let earlier = entries(&page.append(&ours)?);
        Ok(Self { page, ours, earlier })
    }

    /// The other passes that have named the set in this cluster so far. A remote host knows only the earlier ones.
    pub fn peers(&self) -> Vec<Peer> {
        let later = entries::<Entry>(&self.page.read()).into_iter().skip(self.earlier.len());
        let all =
            self.earlier.iter().map(|entry| (entry.clone(), true)).chain(later.map(|entry| (entry, false)));
        all.filter(|(entry, _)| entry.pass != self.ours.pass && entry.cluster.is_same(&self.ours.cluster))
            .map(|(entry, is_earlier)| Peer {
                agrees: entry.members == self.ours.members,
                origin: entry.origin,
                is_earlier,
            })
            .collect()
    }
}

fn members(options: &Options, documents: &[Document]) -> String {
    let hashed = options.append_hash.then(|| {
        let mut documents = documents.to_vec();
        hashed::append_hashes(&mut documents, options.namespace.as_deref().unwrap_or_default());
        documents
    });
    let objects = hashed.as_deref().unwrap_or(documents).iter().map(|document| &document.object);
    let ids: BTreeSet<String> = objects
        .filter(|object| Hook::of(object).is_none())
        .map(|object| id_of(object, options).to_string())
        .collect();
    digest(&format!("{ids:?}"))
}
