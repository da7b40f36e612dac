//! What one process leaves for the next item of a loop, so that discovery and a credential plugin run once.
//!
//! Ansible's worker holds it, and it never touches a disk. It is encrypted, since it may hold a token, and
//! Ansible prints what a remote command answers at `-vvv`.

use std::collections::BTreeMap;
use std::rc::Rc;

use openssl::sha::sha256;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::ResourceType;
use crate::sealed::{Key, seal, unseal};

/// What the plugin hands in.
#[derive(Clone, Serialize, Deserialize)]
pub struct SessionCache {
    /// Random text.
    key: String,
    /// By their `id`.
    entries: BTreeMap<String, String>,
}

/// What it is handed back.
#[derive(Serialize, Deserialize)]
pub struct CacheEntry {
    id: String,
    sealed: String,
}

#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Cached {
    pub kinds: Kinds,
    /// The `status` of a credential plugin's answer.
    pub issued: Option<Value>,
}

#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Kinds {
    /// By API version.
    pub served: BTreeMap<String, Vec<Rc<ResourceType>>>,
    /// Every API version was asked for.
    pub is_complete: bool,
}

/// The place in the memory for one server and one user.
pub struct Slot {
    id: String,
    key: Key,
    pub known: Cached,
}

impl SessionCache {
    pub fn empty() -> anyhow::Result<Self> {
        Ok(Self { key: base::random::text()?, entries: BTreeMap::new() })
    }

    pub fn keep(&mut self, cache_entry: CacheEntry) {
        self.entries.insert(cache_entry.id, cache_entry.sealed);
    }

    /// `identity` spells out all that the knowledge depends on.
    pub fn slot(&self, identity: &str) -> Slot {
        let key = sha256(format!("{}{identity}", self.key).as_bytes());
        let id = hex::encode(&sha256(&key)[..8]);
        let known = self.entries.get(&id).and_then(|sealed| unseal(sealed, &key)).unwrap_or_default();
        Slot { id, key, known }
    }
}

impl Slot {
    /// Nothing if the plugin has this already.
    pub fn seal(&self, cached: &Cached) -> Option<CacheEntry> {
        if *cached == self.known {
            return None;
        }
        Some(CacheEntry { id: self.id.clone(), sealed: seal(cached, &self.key)? })
    }
}

#[cfg(test)]
mod tests {
    use base64::prelude::{BASE64_STANDARD, Engine};

    use super::*;

    #[test]
    fn knowledge_comes_back_only_for_the_same_server_user_and_key() {
        let mut cache = SessionCache { key: "key".into(), entries: BTreeMap::new() };
        let cached = Cached { issued: Some("hunter2".into()), ..Cached::default() };
        let CacheEntry { id, sealed } = cache.slot("us").seal(&cached).unwrap();
        assert!(!String::from_utf8_lossy(&BASE64_STANDARD.decode(&sealed).unwrap()).contains("hunter2"));
        cache.entries.insert(id, sealed);
        assert!(cache.slot("us").known == cached && cache.slot("us").seal(&cached).is_none());
        assert!(cache.slot("them").known.issued.is_none());
        assert!(SessionCache { key: "other".into(), ..cache }.slot("us").known.issued.is_none());
    }
}
