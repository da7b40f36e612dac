//! The Secrets in which we store what must outlive a run: revisions, backups, and the hooks that are still due.
//!
//! A value is stored as JSON, compressed with gzip, and cut into parts that each fit into a Secret. gzip's checksum
//! shows if a part is damaged or belongs to another value. Clusters remember all of this, so it must never change.

use std::fmt;
use std::io::{Read, Write};
use std::sync::LazyLock;

use base::limits;
use base64::prelude::{BASE64_STANDARD, Engine};
use cluster::object::{self, Object};
use cluster::{ApiError, Cluster, ResourceType};
use flate2::Compression;
use flate2::read::GzDecoder;
use flate2::write::GzEncoder;
use futures::{StreamExt, TryStreamExt, stream};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

/// The label of every such Secret. Its value is the id of the set that it serves, or empty.
pub const LABEL: &str = "k8s-template/storage";
/// A Secret's type cannot change, so the server refuses to write over a Secret that only has the same name.
const TYPE: &str = "k8s-template/storage";
const FORMAT: &str = "k8s-template/format";
const THIS_FORMAT: &str = "1";
const PARTS: &str = "k8s-template/parts";
const KEY: &str = "part";
pub const MANAGER: &str = "k8s_template-storage";
/// A Secret holds 1 MiB.
const PART_BYTES: usize = 900 << 10;
/// JSON may take more room than the manifests that it was made from.
const MOST_BYTES: u64 = 4 * limits::TEXT_BYTES as u64;
pub const PARTS_AT_ONCE: usize = 8;

pub static SECRETS: LazyLock<ResourceType> =
    LazyLock::new(|| ResourceType::known("v1", "Secret", "secrets", true));

#[derive(Clone, Copy, PartialEq)]
pub enum Purpose {
    Revision,
    Backup,
    Hooks,
}

impl Purpose {
    const ALL: [Self; 3] = [Self::Revision, Self::Backup, Self::Hooks];

    fn prefix(self) -> &'static str {
        match self {
            Self::Revision => "k8s-template.revision.",
            Self::Backup => "k8s-template.backup.",
            Self::Hooks => "k8s-template.hooks.",
        }
    }
}

/// The namespace and name of one such Secret. No other Secret can have a `Place`, whatever a record claims.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(into = "String", try_from = "String")]
pub struct Place {
    namespace: String,
    name: String,
}

impl Place {
    /// `key` says whose value it holds, and `number` tells the Secrets of one key apart.
    pub fn new(purpose: Purpose, namespace: &str, key: &str, number: usize) -> Self {
        Self { namespace: namespace.into(), name: format!("{}{key}.{number}", purpose.prefix()) }
    }

    pub fn of(secret: &Value) -> Option<Self> {
        format!("{}/{}", secret.namespace(), secret.name()).try_into().ok()
    }

    pub fn namespace(&self) -> &str {
        &self.namespace
    }

    pub fn name(&self) -> &str {
        &self.name
    }

    pub fn is_for(&self, purpose: Purpose) -> bool {
        self.name.starts_with(purpose.prefix())
    }

    /// The places of a value whose `count` parts are numbered from 1.
    pub fn series(&self, count: usize) -> Vec<Self> {
        let stem = self.name.rsplit_once('.').map_or("", |(stem, _)| stem);
        (1..=count).map(|number| Self { name: format!("{stem}.{number}"), ..self.clone() }).collect()
    }

    /// The Secret that holds `part`, or an empty one.
    pub fn secret(&self, set_id: &str, part: Option<&Part>) -> Value {
        let metadata = json!({"name": self.name, "namespace": self.namespace, "labels": {LABEL: set_id}});
        let mut secret = json!({"apiVersion": "v1", "kind": "Secret", "type": TYPE, "metadata": metadata});
        if let Some(Part { encoded, count }) = part {
            object::set(&mut secret, &["metadata", "annotations", FORMAT], THIS_FORMAT);
            object::set(&mut secret, &["metadata", "annotations", PARTS], count.to_string());
            object::set(&mut secret, &["data", KEY], encoded.as_str());
        }
        secret
    }
}

impl fmt::Display for Place {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Secret/{}/{}", self.namespace, self.name)
    }
}

impl From<Place> for String {
    fn from(place: Place) -> Self {
        format!("{}/{}", place.namespace, place.name)
    }
}

impl TryFrom<String> for Place {
    type Error = &'static str;

    fn try_from(text: String) -> Result<Self, Self::Error> {
        let (namespace, name) = text.split_once('/').unwrap_or_default();
        let place = Self { namespace: namespace.into(), name: name.into() };
        let is_ours = Purpose::ALL.into_iter().any(|purpose| place.is_for(purpose));
        if is_ours { Ok(place) } else { Err("not a Secret of k8s_template") }
    }
}

/// One Secret's share of a value.
pub struct Part {
    /// In base64.
    encoded: String,
    /// How many parts the value has.
    count: usize,
}

pub fn pack(value: &impl Serialize) -> anyhow::Result<Vec<Part>> {
    let mut encoder = GzEncoder::new(Vec::new(), Compression::default());
    encoder.write_all(&serde_json::to_vec(value)?)?;
    let compressed = encoder.finish()?;
    let count = compressed.len().div_ceil(PART_BYTES);
    Ok(compressed
        .chunks(PART_BYTES)
        .map(|bytes| Part { encoded: BASE64_STANDARD.encode(bytes), count })
        .collect())
}

#[derive(Debug, thiserror::Error)]
pub enum ReadError {
    #[error("{0} is missing or empty")]
    Missing(Place),
    #[error("its Secrets are damaged")]
    Damaged,
    #[error("a later version of k8s_template has stored it. Upgrade the collection")]
    NewerFormat,
    #[error(transparent)]
    Api(#[from] ApiError),
}

/// Reads the value whose parts are at `places`.
pub async fn read<T: DeserializeOwned>(cluster: &Cluster<'_>, places: &[Place]) -> Result<T, ReadError> {
    let parts = stream::iter(places).map(|place| read_part(cluster, place)).buffered(PARTS_AT_ONCE);
    unpack(&parts.try_collect::<Vec<_>>().await?)
}

/// Reads the value whose parts are the series of `first`. Also returns their places.
pub async fn read_series<T: DeserializeOwned>(
    cluster: &Cluster<'_>,
    first: &Place,
) -> Result<(T, Vec<Place>), ReadError> {
    let mut parts = vec![read_part(cluster, first).await?];
    let places = first.series(parts[0].count);
    for place in places.iter().skip(1) {
        parts.push(read_part(cluster, place).await?);
    }
    Ok((unpack(&parts)?, places))
}

async fn read_part(cluster: &Cluster<'_>, place: &Place) -> Result<Part, ReadError> {
    let secret = cluster.get(SECRETS.within(&place.namespace), &place.name).await?.map(|reply| reply.body);
    let secret = secret.filter(|secret| secret["data"][KEY].is_string());
    let secret = secret.ok_or_else(|| ReadError::Missing(place.clone()))?;
    if secret.annotation(FORMAT).is_some_and(|format| format != THIS_FORMAT) {
        return Err(ReadError::NewerFormat);
    }
    let count =
        secret.annotation(PARTS).and_then(|count| count.parse::<u16>().ok()).ok_or(ReadError::Damaged)?;
    Ok(Part { encoded: secret["data"][KEY].as_str().unwrap_or_default().into(), count: count.into() })
}

fn unpack<T: DeserializeOwned>(parts: &[Part]) -> Result<T, ReadError> {
    let (mut compressed, mut text) = (Vec::new(), Vec::new());
    for part in parts {
        BASE64_STANDARD.decode_vec(&part.encoded, &mut compressed).or(Err(ReadError::Damaged))?;
    }
    GzDecoder::new(&compressed[..]).take(MOST_BYTES).read_to_end(&mut text).or(Err(ReadError::Damaged))?;
    let value = base::json::parse(&text).or(Err(ReadError::Damaged))?;
    serde_json::from_value(value).or(Err(ReadError::Damaged))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn noise(seed: u8) -> String {
        (0..40_000_u32).map(|n| hex::encode(openssl::sha::sha256(format!("{seed} {n}").as_bytes()))).collect()
    }

    #[test]
    fn a_large_value_reads_back_only_from_all_of_its_own_parts() {
        let [mut parts, mut others] = [1, 2].map(|seed| pack(&noise(seed)).unwrap());
        assert_eq!((parts.len(), parts[0].count), (2, 2));
        assert_eq!(unpack::<String>(&parts).unwrap(), noise(1));
        assert!(unpack::<String>(&parts[..1]).is_err());
        std::mem::swap(&mut parts[1], &mut others[1]);
        assert!(unpack::<String>(&parts).is_err());
    }

    #[test]
    fn a_record_cannot_name_somebody_elses_secret() {
        assert!(serde_json::from_value::<Place>(json!("shop/k8s-template.backup.x.1")).is_ok());
        for name in ["shop/db", "shop/k8s-template.chart.db", "k8s-template.backup.x.1"] {
            assert!(serde_json::from_value::<Place>(json!(name)).is_err(), "{name}");
        }
    }
}
