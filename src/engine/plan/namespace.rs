//! The option `create_namespace`.

use cluster::object::Object;
use cluster::{Cluster, ResourceType, Validation, Verb, WriteRequest};
use serde_json::json;

use super::Options;
use crate::engine::failure::Failure;
use crate::engine::manifest::{Document, Part, Source};
use crate::engine::state::State;

/// A document for the task's namespace, if that is missing and no other document declares it.
pub async fn to_create(
    cluster: &Cluster<'_>,
    options: &Options,
    documents: &[Document],
) -> Result<Option<Document>, Failure> {
    let is_wanted = options.create_namespace && options.state == State::Present;
    let Some(name) = options.namespace.as_deref().filter(|_| is_wanted) else { return Ok(None) };
    if documents.iter().any(|document| document.object.is("", "Namespace") && document.object.name() == name)
    {
        return Ok(None);
    }
    let namespaces = ResourceType::known("v1", "Namespace", "namespaces", false);
    let object = json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": name}});
    let collection = namespaces.within("");
    let is_missing = match cluster.fetch_if_allowed(collection, name).await {
        Ok(live) => live.is_none_or(|live| live.object.is_terminating()),
        // A user who is confined to a namespace may not read it. If it is missing after all, the first write says so.
        Err(error) if error.is(403) => {
            let (verb, validation) = (Verb::Create, Validation::Strict);
            let request = WriteRequest { collection, name, verb, body: &object, manager: "", validation };
            cluster.dry_run(request).await.is_ok()
        }
        Err(error) => return Err(Failure::from(error).during(&format!("Namespace/{name} cannot be read"))),
    };
    let source = Source { file: "create_namespace".into(), document: 1, position: None };
    Ok(is_missing.then(|| Document { part: Part::Namespace, ..Document::new(object, source) }))
}
