//! The built-in kinds that this process has just discovered, which spare the next task a round trip.
//!
//! They change only with the API server's version and flags. An extension's kinds are never kept: the task in between
//! may have changed its CRD.

use std::collections::BTreeMap;
use std::rc::Rc;
use std::time::{Duration, Instant};

use parking_lot::Mutex;

use super::ResourceType;
use crate::object::identity::{group_of, is_built_in};

/// Discovery also shows that a URL still leads to an API server, so that its 404 means "absent". That is trusted for
/// as long as a connection is.
const KEPT_FOR: Duration = crate::net::LONGEST_REST;

pub static RECENT: Mutex<Recent> = Mutex::new(Recent(BTreeMap::new()));

/// A digest of the server and the credentials.
pub type Client = [u8; 32];

/// By client and API version.
pub struct Recent(BTreeMap<(Client, String), Discovered>);

struct Discovered {
    at: Instant,
    kinds: Vec<ResourceType>,
}

impl Recent {
    pub fn note(&mut self, client: Client, api_version: &str, kinds: &[Rc<ResourceType>], now: Instant) {
        if is_built_in(group_of(api_version)) && !kinds.is_empty() {
            let kinds = kinds.iter().map(|kind| ResourceType::clone(kind)).collect();
            self.0.insert((client, api_version.to_owned()), Discovered { at: now, kinds });
        }
    }

    pub fn recall(&mut self, client: Client, now: Instant) -> BTreeMap<String, Vec<Rc<ResourceType>>> {
        self.0.retain(|_, discovered| now.duration_since(discovered.at) <= KEPT_FOR);
        let ours = self.0.iter().filter(|((other, _), _)| *other == client);
        ours.map(|((_, api_version), discovered)| {
            (api_version.clone(), discovered.kinds.iter().cloned().map(Rc::new).collect())
        })
        .collect()
    }

    pub fn forget(&mut self, client: Client) {
        self.0.retain(|(other, _), _| *other != client);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_fresh_built_in_kinds_come_back_to_the_same_client() {
        let (us, them) = ([1; 32], [2; 32]);
        // The API version, how many kinds it has, who asks, after how many seconds, and whether it is recalled.
        let cases = [
            ("v1", 1, us, 0, true),
            ("networking.k8s.io/v1", 1, us, 10, true),
            ("v1", 1, us, 11, false),
            ("v1", 1, them, 0, false),
            ("batch/v1beta1", 0, us, 0, false),
            ("example.com/v1", 1, us, 0, false),
            ("gateway.networking.k8s.io/v1", 1, us, 0, false),
        ];
        for (api_version, count, client, seconds, expected) in cases {
            let (mut recent, start) = (Recent(BTreeMap::new()), Instant::now());
            let kind = Rc::new(ResourceType::known(api_version, "Thing", "things", true));
            let kinds = vec![kind; count];
            recent.note(us, api_version, &kinds, start);
            let recalled = recent.recall(client, start + Duration::from_secs(seconds));
            assert_eq!(
                recalled.get(api_version),
                expected.then_some(&kinds),
                "{api_version} after {seconds} s"
            );
            recent.forget(us);
            assert!(recent.recall(us, start).is_empty());
        }
    }
}
