//! Digests that cover secret values, and that are no help in guessing them.
//!
//! Each is keyed with a uid from the cluster, which no plan holds. One that covers a secret value is also slow to
//! compute, for the sake of readers who know that uid.

use std::collections::HashMap;

use cluster::Cluster;
use openssl::hash::MessageDigest;
use serde_json::{Value, json};

use super::Intent;
use crate::engine::digest::digest;

/// This takes some tens of milliseconds. Plans of one release are approved by the next, so it must not change lightly.
const SLOW_ROUNDS: usize = 100_000;

pub struct Keys {
    /// The uid of the Namespace `kube-system`, or else the server's address.
    identity: String,
    /// For a user who may not read that uid: another, from each namespace in which a secret value is written.
    by_namespace: HashMap<String, String>,
}

/// One way to compute the digest of one text.
#[derive(Clone)]
pub struct Recipe {
    key: String,
    text: String,
    is_slow: bool,
}

impl Recipe {
    fn bytes(&self) -> Option<[u8; 16]> {
        let (mut bytes, rounds) = ([0; 16], if self.is_slow { SLOW_ROUNDS } else { 1 });
        let (text, key) = (self.text.as_bytes(), self.key.as_bytes());
        openssl::pkcs5::pbkdf2_hmac(text, key, rounds, MessageDigest::sha512(), &mut bytes)
            .ok()
            .map(|()| bytes)
    }

    /// The digest of one change.
    pub fn digest(&self) -> Option<String> {
        self.bytes().map(hex::encode)
    }

    /// The digest of a task, which people copy. It starts with a letter, so that YAML never reads it as a number.
    pub fn short_digest(&self) -> Option<String> {
        let mut bytes = self.bytes()?;
        bytes[0] = bytes[0] & 0x3f | 0xc0;
        Some(hex::encode(&bytes[..8]))
    }
}

impl Keys {
    pub async fn fetch(cluster: &Cluster<'_>, intents: &[Intent]) -> Self {
        let mut keys = Self::of_address(cluster);
        if let Some(uid) = cluster.identity().await {
            keys.identity = uid;
            return keys;
        }
        for intent in intents.iter().filter(|intent| intent.is_secret && !intent.id.namespace.is_empty()) {
            let namespace = &intent.id.namespace;
            if !keys.by_namespace.contains_key(namespace) {
                let uid = cluster.identity_of_namespace(namespace).await;
                keys.by_namespace.insert(namespace.clone(), uid.unwrap_or_else(|| keys.identity.clone()));
            }
        }
        keys
    }

    /// For a task with nothing to do, which spends no request on a key.
    pub fn of_address(cluster: &Cluster<'_>) -> Self {
        Self { identity: cluster.server(), by_namespace: HashMap::new() }
    }

    /// Tells clusters apart, and gives the key away to nobody.
    pub fn cluster(&self) -> String {
        digest(&format!("cluster {}", self.identity))
    }

    /// The recipes for one form of an intent. The first is the one for a plan.
    pub fn for_change(&self, intent: &Intent, form: &Value) -> Vec<Recipe> {
        self.recipes(line(intent, form), Some(intent).filter(|intent| intent.is_secret))
    }

    /// The recipes for `plan.digest`. The first is the one to show.
    pub fn for_task(&self, forms: &[(&Intent, &Value)]) -> Vec<Recipe> {
        let mut lines: Vec<String> = forms.iter().map(|(intent, form)| line(intent, form)).collect();
        // The members of a set are found in no fixed order.
        lines.sort();
        let secrets = forms.iter().map(|(intent, _)| *intent).filter(|intent| intent.is_secret);
        self.recipes(lines.join("\n"), secrets.max_by_key(|intent| &intent.id.namespace))
    }

    /// The run that has planned may have taken other values for secret, as under `show_secrets`, or may not have found
    /// the namespace. So an approval is compared with the digests that it would then have made too.
    fn recipes(&self, text: String, secret: Option<&Intent>) -> Vec<Recipe> {
        let recipe = |key: &String, is_slow| Recipe { key: key.clone(), text: text.clone(), is_slow };
        let own_key = secret.and_then(|intent| self.by_namespace.get(&intent.id.namespace));
        let usual = [secret.is_some(), secret.is_none()].map(|is_slow| recipe(&self.identity, is_slow));
        own_key.map(|key| recipe(key, true)).into_iter().chain(usual).collect()
    }
}

fn line(intent: &Intent, form: &Value) -> String {
    let mut line = json!([intent.id.to_string(), form]);
    line.sort_all_objects();
    line.to_string()
}

/// Does `work` on all items, on all processors and beside the connections' own thread. The results keep their order.
pub async fn side_by_side<T: Send + Sync + 'static, R: Send + 'static>(
    items: Vec<T>,
    work: impl Fn(&T) -> R + Send + Sync + 'static,
) -> Option<Vec<R>> {
    let all = move || {
        let share = items.len().div_ceil(std::thread::available_parallelism().map_or(1, usize::from)).max(1);
        std::thread::scope(|scope| {
            let parts = Vec::from_iter(
                items.chunks(share).map(|part| scope.spawn(|| Vec::from_iter(part.iter().map(&work)))),
            );
            let done: Option<Vec<Vec<R>>> = parts.into_iter().map(|part| part.join().ok()).collect();
            done.map(|parts| parts.into_iter().flatten().collect())
        })
    };
    tokio::task::spawn_blocking(all).await.ok()?
}

#[cfg(test)]
mod tests {
    use cluster::object::Id;

    use super::*;
    use crate::engine::review::Sort;

    #[test]
    fn a_digest_depends_on_the_key_and_the_value_and_a_secret_one_is_slow() {
        let digest = |identity: &str, password: &str| {
            let keys = Keys { identity: identity.into(), by_namespace: HashMap::new() };
            let intent = Intent::new(Id::of(&json!({"kind": "Secret"})), Sort::Create, None, Value::Null);
            let recipe = keys.for_change(&Intent { is_secret: true, ..intent }, &json!(password)).remove(0);
            assert!(recipe.is_slow);
            recipe.digest().unwrap()
        };
        assert_eq!(digest("a", "one"), digest("a", "one"));
        assert_ne!(digest("a", "one"), digest("a", ""));
        assert_ne!(digest("a", "one"), digest("b", "one"));
    }
}
