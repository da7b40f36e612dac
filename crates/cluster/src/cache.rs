//! A cache that one item of an Ansible loop passes to the next, so that discovery and a credential plugin run only
//! once.
//!
//! Ansible's worker process holds it, and it is never written to disk. It is encrypted, because it may hold a token and
//! Ansible prints the output of a remote command at `-vvv`.

use std::collections::BTreeMap;
use std::rc::Rc;

use openssl::sha::sha256;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::ResourceType;
use crate::sealed::{Key, seal, unseal};

/// The whole cache, as the action plugin passes it in.
#[derive(Clone, Serialize, Deserialize)]
pub struct SessionCache {
    /// Random text from which the encryption key of each entry is derived.
    key: String,
    /// The encrypted content of each [`CacheEntry`], by its `id`.
    entries: BTreeMap<String, String>,
}

/// A new or updated entry, which is returned to the action plugin to keep.
#[derive(Serialize, Deserialize)]
pub struct CacheEntry {
    id: String,
    sealed: String,
}

#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Cached {
    pub kinds: Kinds,
    /// The `status` of an exec plugin's answer, or the tokens from an OIDC provider.
    pub issued: Option<Value>,
}

#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Kinds {
    /// The kinds that the server serves, by API version.
    pub served: BTreeMap<String, Vec<Rc<ResourceType>>>,
    /// Whether discovery has covered every API version of the server.
    pub is_complete: bool,
}

/// The place in the cache for one server and one user.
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

    /// Finds and decrypts the entry for `identity`, which must include everything that the cached data depends on.
    pub fn slot(&self, identity: &str) -> Slot {
        let key = sha256(format!("{}{identity}", self.key).as_bytes());
        let id = hex::encode(&sha256(&key)[..8]);
        let known = self.entries.get(&id).and_then(|sealed| unseal(sealed, &key)).unwrap_or_default();
        Slot { id, key, known }
    }
}

impl Slot {
    /// Encrypts `cached` as an entry for this slot. Returns `None` if the cache already has the same content.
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
    fn an_entry_comes_back_only_for_the_same_server_user_and_key() {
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
