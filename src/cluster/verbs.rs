//! Reading, listing, writing and deleting objects, as raw JSON so that the server sees every typo.

use http::Method;
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use serde_json::Value;

use super::client::{Call, Cluster, Reply, Retry};
use super::discovery::{ResourceType, api_path};
use super::error::ApiError;
use crate::manifest::{Object, escape_json};

pub fn segment(text: &str) -> String {
    const RESERVED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'.').remove(b'_').remove(b':');
    utf8_percent_encode(text, RESERVED).to_string()
}

/// The objects of one kind, in one namespace if the kind has them.
#[derive(Clone, Copy)]
pub struct Collection<'a> {
    pub resource: &'a ResourceType,
    pub namespace: &'a str,
}

impl Collection<'_> {
    /// Parameters with an empty value are left out.
    pub(super) fn path(&self, name: Option<&str>, query: &[(&str, &str)]) -> Result<String, ApiError> {
        // Without either, the request would address far more than was meant.
        if name == Some("") || self.resource.is_namespaced && self.namespace.is_empty() {
            return Err(ApiError::local("BadRequest", "the object has no name or no namespace"));
        }
        let mut path = api_path(&self.resource.api_version);
        if self.resource.is_namespaced {
            path += &format!("/namespaces/{}", segment(self.namespace));
        }
        path.extend(
            [Some(self.resource.plural.as_str()), name]
                .into_iter()
                .flatten()
                .map(|part| format!("/{}", segment(part))),
        );
        let mut parameters = url::form_urlencoded::Serializer::new(String::new());
        let parameters =
            parameters.extend_pairs(query.iter().filter(|(_, value)| !value.is_empty())).finish();
        Ok(if parameters.is_empty() { path } else { format!("{path}?{parameters}") })
    }
}

#[derive(Clone, Copy, PartialEq)]
pub enum Write {
    Apply { force: bool },
    Create,
    Replace,
    StrategicPatch,
    MergePatch,
    JsonPatch,
}

#[derive(Clone, Copy)]
pub struct WriteOptions<'a> {
    pub manager: &'a str,
    pub dry_run: bool,
    /// `Strict`, `Warn` or `Ignore`.
    pub validation: &'a str,
}

pub struct Page {
    pub items: Vec<Value>,
    /// Empty on the last page.
    pub next: String,
    pub warnings: Vec<String>,
}

impl Cluster<'_> {
    pub async fn get(&self, collection: Collection<'_>, name: &str) -> Result<Option<Reply>, ApiError> {
        match self.call(&Call::get(collection.path(Some(name), &[])?)).await {
            Err(error) if error.is_not_found() => Ok(None),
            reply => reply.map(Some),
        }
    }

    pub async fn page(
        &self,
        collection: Collection<'_>,
        filter: &[(&str, &str)],
        limit: usize,
        from: &str,
    ) -> Result<Page, ApiError> {
        let limit = limit.to_string();
        let query = [filter, &[("limit", &limit), ("continue", from)]].concat();
        let Reply { mut body, warnings, .. } = self.call(&Call::get(collection.path(None, &query)?)).await?;
        let items = match body.get_mut("items").map(Value::take) {
            Some(Value::Array(items)) => items,
            Some(Value::Null) => Vec::new(),
            _ => return Err(ApiError::local("BadGateway", "the answer to a list request is not a list")),
        };
        // Items of built-in kinds come without their type.
        let typed = |item: Value| {
            let resource = collection.resource;
            let header = [("kind", &resource.kind), ("apiVersion", &resource.api_version)]
                .map(|(key, value)| (key.to_owned(), value.as_str().into()));
            header
                .into_iter()
                .chain(if let Value::Object(fields) = item { fields } else { Default::default() })
                .collect()
        };
        Ok(Page {
            items: items.into_iter().map(typed).collect(),
            next: body.text("/metadata/continue").to_owned(),
            warnings,
        })
    }

    /// Every object that matches `filter`, a `labelSelector` or `fieldSelector`.
    pub async fn list(
        &self,
        collection: Collection<'_>,
        filter: &[(&str, &str)],
    ) -> Result<Vec<Value>, ApiError> {
        let (mut items, mut from, mut restarts) = (Vec::new(), String::new(), 0..3);
        loop {
            match self.page(collection, filter, 500, &from).await {
                Ok(page) => {
                    items.extend(page.items);
                    if page.next.is_empty() {
                        return Ok(items);
                    }
                    from = page.next;
                }
                Err(error) if error.is(410) && restarts.next().is_some() => {
                    (items, from) = Default::default()
                }
                Err(error) => return Err(error),
            }
        }
    }

    pub async fn write(
        &self,
        collection: Collection<'_>,
        name: &str,
        how: Write,
        body: &Value,
        options: WriteOptions<'_>,
    ) -> Result<Reply, ApiError> {
        let (method, content_type) = match how {
            Write::Apply { .. } => (Method::PATCH, "application/apply-patch+yaml"),
            Write::Create => (Method::POST, "application/json"),
            Write::Replace => (Method::PUT, "application/json"),
            Write::StrategicPatch => (Method::PATCH, "application/strategic-merge-patch+json"),
            Write::MergePatch => (Method::PATCH, "application/merge-patch+json"),
            Write::JsonPatch => (Method::PATCH, "application/json-patch+json"),
        };
        let query = [
            ("fieldManager", options.manager),
            ("fieldValidation", options.validation),
            ("force", if how == (Write::Apply { force: true }) { "true" } else { "" }),
            ("dryRun", if options.dry_run { "All" } else { "" }),
        ];
        let retry = match options.dry_run {
            true => Retry::Freely,
            false if name.is_empty() && collection.resource.is_readable => Retry::OnlyIfNotDone,
            false => Retry::Idempotent,
        };
        // The server reads an apply as YAML, which forbids or folds some characters that JSON leaves bare.
        let body = escape_json(&body.to_string(), |c| {
            matches!(c, '\x7f'..='\u{a0}' | '\u{2028}' | '\u{2029}' | '\u{feff}' | '\u{fffe}' | '\u{ffff}')
        });
        let path = collection.path(Some(name).filter(|_| how != Write::Create), &query)?;
        self.call(&Call { method, path, content_type, body: body.into(), retry }).await
    }

    /// `options` are the API's `DeleteOptions`. Dependents go in the background unless they say otherwise.
    pub async fn delete(
        &self,
        collection: Collection<'_>,
        name: &str,
        mut options: Value,
        dry_run: bool,
    ) -> Result<Reply, ApiError> {
        if options["propagationPolicy"].is_null() {
            crate::manifest::set(&mut options, &["propagationPolicy"], "Background");
        }
        // With a body, the server ignores the query. The query is there for whoever reads the audit log.
        if dry_run {
            crate::manifest::set(&mut options, &["dryRun"], vec!["All"]);
        }
        let path = collection.path(Some(name), &[("dryRun", if dry_run { "All" } else { "" })])?;
        let retry = if dry_run { Retry::Freely } else { Retry::Idempotent };
        self.call(&Call {
            method: Method::DELETE,
            body: options.to_string().into(),
            retry,
            ..Call::get(path)
        })
        .await
    }
}
