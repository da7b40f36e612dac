//! In check mode no task creates its CRDs. So each leaves them here, for the later tasks that use their kinds.

use std::collections::BTreeSet;

use anyhow::Result;
use cluster::object::{Object, identity};
use serde_json::{Value, json};

use super::{Page, entries};
use crate::engine::frontend::Caller;
use crate::engine::manifest::Document;

/// Notes the CRDs among the documents. Returns those that earlier tasks have noted for the other documents' kinds.
pub fn exchange(caller: &Caller, documents: &[Document]) -> Result<Vec<Value>> {
    let page = |group: &str, kind: &str| Page::new(&caller.ledger, &format!("crd {group} {kind}"));
    let objects = || documents.iter().map(|document| &document.object);
    let custom = objects().filter(|object| !identity::is_built_in(object.group()));
    let kinds: BTreeSet<(&str, &str)> = custom.map(|object| (object.group(), object.kind())).collect();
    let earlier =
        kinds.into_iter().filter_map(|(group, kind)| entries(&page(group, kind).read()).pop()).collect();
    for crd in objects().filter(|object| object.is_crd()) {
        let spec =
            ["group", "names", "scope", "versions"].map(|key| (key.to_owned(), crd["spec"][key].clone()));
        let (spec, metadata) = (Value::from_iter(spec), json!({"name": crd.name()}));
        let definition =
            json!({"apiVersion": crd.api_version(), "kind": crd.kind(), "metadata": metadata, "spec": spec});
        page(crd.text("/spec/group"), crd.text("/spec/names/kind")).append(&definition)?;
    }
    Ok(earlier)
}
