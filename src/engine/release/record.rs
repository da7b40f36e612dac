//! One revision of a release as Helm stores it: gzipped JSON in a Secret or a ConfigMap.

use std::collections::BTreeMap;
use std::io::Write;

use anyhow::{Context, Result, bail};
use base::{json, text};
use base64::prelude::{BASE64_STANDARD, Engine};
use cluster::ResourceType;
use cluster::object::{self, Object};
use flate2::Compression;
use flate2::read::GzDecoder;
use flate2::write::GzEncoder;
use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::note::{self, Note};
use super::{ChartIdentity, Rendering};

/// The label that holds a record's own number if we have written it. Helm copies it to the revisions that follow.
const WRITTEN_AS: &str = "k8s-template/revision";
/// Our note is stored as one of the chart's files. Helm drops unknown fields whenever it updates a record, but keeps those.
const NOTE_FILE: &str = ".k8s-template.json";
/// A Secret holds 1 MiB. The note may still grow a little after the first write.
const MOST_BYTES: usize = 1000 << 10;

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Status {
    Deployed,
    Superseded,
    Failed,
    PendingInstall,
    PendingUpgrade,
    PendingRollback,
    Uninstalling,
    Uninstalled,
    #[default]
    #[serde(other)]
    Unknown,
}

impl Status {
    pub fn is_pending(self) -> bool {
        matches!(self, Self::PendingInstall | Self::PendingUpgrade | Self::PendingRollback)
    }

    pub fn name(self) -> String {
        json!(self).text("").to_owned()
    }
}

/// What a record's metadata says.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Head {
    pub is_config_map: bool,
    pub version: u64,
    pub status: Status,
    pub labels: BTreeMap<String, String>,
    pub uid: String,
    pub resource_version: String,
}

impl Head {
    pub fn of(stored: &Value, is_config_map: bool) -> Self {
        Self {
            is_config_map,
            version: stored.label("version").and_then(|version| version.parse().ok()).unwrap_or_default(),
            status: Status::deserialize(&stored["metadata"]["labels"]["status"]).unwrap_or_default(),
            labels: BTreeMap::deserialize(&stored["metadata"]["labels"]).unwrap_or_default(),
            uid: stored.uid().into(),
            resource_version: stored.resource_version().into(),
        }
    }

    pub fn name(&self, release: &str) -> String {
        format!("sh.helm.release.v1.{release}.v{}", self.version)
    }

    pub fn resource(&self) -> ResourceType {
        match self.is_config_map {
            true => ResourceType::known("v1", "ConfigMap", "configmaps", true),
            false => ResourceType::known("v1", "Secret", "secrets", true),
        }
    }

    /// Whether the release was ours when this record was made, by us or by somebody's `helm`.
    pub fn is_of_our_release(&self) -> bool {
        self.labels.contains_key(WRITTEN_AS)
    }

    pub fn is_written_by_us(&self) -> bool {
        self.labels.get(WRITTEN_AS) == Some(&self.version.to_string())
    }
}

// It has no `Debug`, since it holds Secrets and values.
#[derive(Clone, Serialize, Deserialize)]
pub struct Record {
    pub head: Head,
    /// Helm's JSON, without our note.
    pub body: Value,
    pub note: Option<Note>,
}

impl Record {
    pub fn decode(stored: &Value, is_config_map: bool) -> Result<Self> {
        let unpack = || {
            let once = BASE64_STANDARD.decode(stored.text("/data/release"))?;
            // In a Secret, the API adds a second layer of base64.
            let packed = if is_config_map { once } else { BASE64_STANDARD.decode(once)? };
            json::parse(&text::read_bounded(GzDecoder::new(&*packed))?)
        };
        let body = unpack().ok().filter(|body| body["info"].is_object() && body["chart"].is_object());
        let mut body =
            body.with_context(|| format!("Helm's record {} is damaged. Delete it", stored.name()))?;
        let files = body["chart"]["files"].as_array_mut();
        let file = files.and_then(|files| files.extract_if(.., |file| file["name"] == NOTE_FILE).last());
        let note = file.and_then(|file| json::parse(&BASE64_STANDARD.decode(file.text("/data")).ok()?).ok());
        if note.as_ref().is_some_and(|note| note["format"].as_u64() > Some(note::THIS_FORMAT.into())) {
            bail!("a later version of k8s_template has written {}. Upgrade the collection", stored.name());
        }
        let note = note.and_then(|note| serde_json::from_value(note).ok());
        Ok(Self { head: Head::of(stored, is_config_map), body, note })
    }

    /// The objects as they were applied.
    pub fn applied(&self) -> Rendering {
        Rendering::of(&self.body)
    }

    /// The objects as the chart has rendered them.
    pub fn rendered(&self) -> Rendering {
        self.note.as_ref().and_then(|note| note.original.clone()).unwrap_or_else(|| self.applied())
    }

    pub fn chart(&self) -> ChartIdentity {
        let field = |key: &str| self.body["chart"]["metadata"][key].as_str().map(str::to_owned);
        let (name, version) = (field("name").unwrap_or_default(), field("version").unwrap_or_default());
        ChartIdentity { name, version, app_version: field("appVersion") }
    }

    /// Makes this a record that does not exist yet.
    pub fn renumber(&mut self, version: u64) {
        (self.head.version, self.head.uid, self.head.resource_version) =
            (version, String::new(), String::new());
        self.body["version"] = version.into();
        object::set(&mut self.body, &["info", "last_deployed"], Timestamp::now().to_string());
        self.claim();
    }

    /// Marks the record as one that we have written.
    pub fn claim(&mut self) {
        self.head.labels.insert(WRITTEN_AS.into(), self.head.version.to_string());
        self.leave_server_side_apply();
    }

    /// Helm 4 upgrades and rolls back in the way that a record names. A server-side apply would conflict with our field
    /// manager, and could not remove our fields. Returns whether that changes the record.
    pub fn leave_server_side_apply(&mut self) -> bool {
        std::mem::replace(&mut self.body["apply_method"], "csa".into()) == "ssa"
    }

    pub fn describe(&mut self, description: &str) {
        object::set(&mut self.body, &["info", "description"], description);
        self.note.iter_mut().for_each(|note| description.clone_into(&mut note.description));
    }

    /// Without a `description`, the one that it has stays.
    pub fn set_status(&mut self, status: Status, description: Option<&str>) {
        self.head.status = status;
        object::set(&mut self.body, &["info", "status"], status.name());
        description.inspect(|text| object::set(&mut self.body, &["info", "description"], *text));
    }

    /// Fails if the record is too large to be stored. One that fits without compression is not packed to find out.
    pub fn check_size(&self, release: &str) -> Result<()> {
        let surely_fits = serde_json::to_vec(&(&self.body, &self.note))?.len() < MOST_BYTES / 2;
        if surely_fits { Ok(()) } else { self.encode(release, "").map(drop) }
    }

    /// The Secret or ConfigMap that holds the record.
    pub fn encode(&self, release: &str, namespace: &str) -> Result<Value> {
        let mut packed = self.pack(self.body.clone())?;
        if packed.len() > MOST_BYTES {
            // No command of Helm reads a record's templates and files.
            let mut smaller = self.body.clone();
            (smaller["chart"]["templates"], smaller["chart"]["files"]) = (json!([]), json!([]));
            packed = self.pack(smaller)?;
        }
        if packed.len() > MOST_BYTES {
            bail!(
                "the release '{release}' is too large for Helm's record, which holds 1 MiB. Split the chart, or apply \
                 the output of helm template as src"
            );
        }
        let mut labels = self.head.labels.clone();
        let own =
            [("owner", "helm".into()), ("name", release.into()), ("version", self.head.version.to_string())];
        labels.extend(
            own.into_iter()
                .chain([("status", self.head.status.name())])
                .map(|(key, value)| (key.into(), value)),
        );
        labels.insert("modifiedAt".into(), Timestamp::now().as_second().to_string());
        let metadata = json!({"name": self.head.name(release), "namespace": namespace, "labels": labels});
        Ok(match self.head.is_config_map {
            true => {
                json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata, "data": {"release": packed}})
            }
            false => {
                json!({"apiVersion": "v1", "kind": "Secret", "type": "helm.sh/release.v1", "metadata": metadata,
                "data": {"release": BASE64_STANDARD.encode(packed)}})
            }
        })
    }

    fn pack(&self, mut body: Value) -> Result<String> {
        if let Some(note) = &self.note {
            let file = json!({"name": NOTE_FILE, "data": BASE64_STANDARD.encode(serde_json::to_vec(note)?)});
            body["chart"]["files"] = [body.items("/chart/files"), &[file]].concat().into();
        }
        let mut encoder = GzEncoder::new(Vec::new(), Compression::default());
        encoder.write_all(&serde_json::to_vec(&body)?)?;
        Ok(BASE64_STANDARD.encode(encoder.finish()?))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn noise(count: u32) -> String {
        (0..count).map(|n| hex::encode(openssl::sha::sha256(&n.to_be_bytes()))).collect()
    }

    #[test]
    fn a_record_reads_back_with_its_note_and_sheds_the_charts_files_before_it_gives_up() {
        let body = json!({"info": {}, "manifest": "a", "chart": {"files": [{"name": "f", "data": "x"}]}});
        let note = Note { values: "v".into(), ..Note::new() };
        let mut record = Record { head: Head::default(), body: body.clone(), note: Some(note) };
        let read = Record::decode(&record.encode("r", "n").unwrap(), false).unwrap();
        assert!(read.body == body && read.note == record.note);

        record.body["chart"]["files"][0]["data"] = noise(30_000).into();
        let read = Record::decode(&record.encode("r", "n").unwrap(), false).unwrap();
        assert!(read.body["chart"]["files"] == json!([]) && read.note == record.note);
        record.body["manifest"] = noise(30_000).into();
        assert!(record.encode("r", "n").unwrap_err().to_string().contains("too large"));
    }
}
