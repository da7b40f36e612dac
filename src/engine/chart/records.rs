//! Determines the state of a release from our release record and from Helm's.

use anyhow::{Context, Result, bail};
use base::{json, text, yaml};
use base64::prelude::{BASE64_STANDARD, Engine};
use cluster::batch::OWN_NAMESPACE;
use cluster::object::Object;
use flate2::read::GzDecoder;
use serde_json::{Value, json};

use super::View;
use crate::engine::manifest;
use crate::engine::manifest::release;
use crate::engine::manifest::release::{HelmRelease, Release};

/// The API paths of our record and of Helm's records, which Helm keeps in either Secrets or ConfigMaps.
pub fn paths(release: &str) -> [String; 3] {
    let (home, selector) =
        (format!("/api/v1/namespaces/{OWN_NAMESPACE}"), format!("owner%3Dhelm,name%3D{release}"));
    [
        format!("{home}/secrets/{}", release::record_name(release)),
        format!("{home}/secrets?labelSelector={selector}"),
        format!("{home}/configmaps?labelSelector={selector}"),
    ]
}

/// Returns the state of the release and the values that Helm was last given. `view` must have read [`paths`].
pub fn read(name: &str, view: &View, may_take_over: bool) -> Result<(Release, Value)> {
    let [ours, secrets, config_maps] = paths(name);
    let body = |path: &str, harmless: &[u16]| match view.answers().get(path) {
        Some(answer) if answer.code == 200 => Ok(&answer.body),
        Some(answer) if !harmless.contains(&answer.code) => {
            bail!("the state of the release cannot be read: {}", answer.body.text("/message"))
        }
        _ => Ok(&Value::Null),
    };
    let stage = release::stage_in(body(&ours, &[404])?);
    let mut release = Release { name: name.into(), namespace: view.namespace.clone(), stage, helm: None };

    let in_secrets = body(&secrets, &[])?.items("/items").iter().map(|record| ("Secret", record));
    let in_config_maps =
        body(&config_maps, &[403])?.items("/items").iter().map(|record| ("ConfigMap", record));
    let mut records: Vec<(&str, &Value)> = in_secrets.chain(in_config_maps).collect();
    records
        .sort_by_key(|(_, record)| record.label("version").and_then(|version| version.parse::<u64>().ok()));
    let Some((_, newest)) = records.last() else { return Ok((release, Value::Null)) };
    let (which, status) =
        (format!("'{name}' in {}", view.namespace), newest.label("status").unwrap_or_default());
    if !may_take_over {
        bail!(
            "Helm has a release {which}. To make it ours, run the task with chart.take_over: true and state: present. \
             Otherwise choose another chart.release."
        );
    }
    if status.starts_with("pending") || status == "uninstalling" {
        bail!(
            "Helm's release {which} is {status}, so helm may be at work on it. Let it finish, or run helm rollback."
        );
    }

    let last_good = records.iter().rposition(|(_, record)| record.label("status") == Some("deployed"));
    let (mut helm, mut values) = (HelmRelease::default(), Value::Null);
    for (position, (kind, record)) in records.iter().enumerate() {
        helm.records.push(json!({"apiVersion": "v1", "kind": kind, "metadata": record["metadata"]}));
        if last_good.is_none_or(|good| position >= good) {
            let garbled = || format!("Helm's record {} cannot be read", record.name());
            let mut revision =
                decode(record.text("/data/release"), *kind == "Secret").ok().with_context(garbled)?;
            let stream = yaml::read(revision.text("/manifest")).ok().with_context(garbled)?;
            let documents = manifest::documents(stream.documents, record.name(), None)?;
            helm.objects.extend(documents.into_iter().map(|document| document.object));
            values = revision.get_mut("config").map(Value::take).unwrap_or_default();
        }
    }
    release.helm = Some(helm);
    Ok((release, values))
}

/// Decodes a Helm record, which is gzipped JSON in base64. In a Secret, the API adds a second layer of base64.
fn decode(stored: &str, is_secret: bool) -> Result<Value> {
    let once = BASE64_STANDARD.decode(stored)?;
    let packed = if is_secret { BASE64_STANDARD.decode(once)? } else { once };
    json::parse(&text::read_bounded(GzDecoder::new(&*packed))?)
}
