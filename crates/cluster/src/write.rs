//! Writes and deletions, and their dry runs. Objects are sent as raw JSON rather than as typed structs, so that a
//! misspelt field reaches the server's validation.

use std::rc::Rc;

use base::json;
use base::masking::Secrets;
use http::{HeaderValue, Request, header};
use kube::core::params::{DeleteParams, Patch, PatchParams, PostParams};
use serde_json::Value;

use crate::client::retry::Retry;
use crate::client::{Access, Cluster};
use crate::object::kinds::project;
use crate::object::{Live, Object};
use crate::{ApiError, Collection, DeleteOptions, ResourceType};

/// A `resourceVersion` that no stored object has, which makes an apply create-only. The server ignores it when the
/// apply creates the object, and otherwise answers with a conflict:
/// https://github.com/kubernetes/kubernetes/issues/106745
pub const NO_VERSION: &str = "1";

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Verb {
    Apply { force: bool },
    Create,
    Replace,
    StrategicPatch,
    MergePatch,
    JsonPatch,
}

impl Verb {
    pub fn is_apply(self) -> bool {
        matches!(self, Self::Apply { .. })
    }
}

/// What the server does about unknown fields.
#[derive(Clone, Copy, PartialEq)]
pub enum Validation {
    Strict,
    Warn,
    Ignore,
}

#[derive(Clone, Copy)]
pub struct WriteRequest<'a> {
    pub collection: Collection<'a>,
    /// The object's name. It is empty if the server chooses the name, as with `generateName`.
    pub name: &'a str,
    pub verb: Verb,
    pub body: &'a Value,
    pub manager: &'a str,
    pub validation: Validation,
}

/// The server's answer to a write.
pub struct Stored {
    pub live: Rc<Live>,
    pub is_new: bool,
    pub warnings: Vec<String>,
}

/// The only handle that can change a cluster.
pub struct Writer<'a>(Cluster<'a>);

impl<'a> Writer<'a> {
    pub async fn connect(access: Access<'_>, secrets: &'a Secrets) -> anyhow::Result<Self> {
        Cluster::connect(access, secrets).await.map(Self)
    }

    pub fn cluster(&self) -> &Cluster<'a> {
        &self.0
    }

    pub async fn write(&self, request: WriteRequest<'_>) -> Result<Stored, ApiError> {
        self.0.catalog.note_write(request.collection.resource);
        if request.body.resource_version() == NO_VERSION
            && request.verb.is_apply()
            && self.0.needs_an_owner(request.body)
        {
            return self.0.create_with_owner(request).await;
        }
        self.0.write(request, false).await
    }

    /// Returns the object's last state, or the server's `Status`.
    pub async fn delete(
        &self,
        collection: Collection<'_>,
        name: &str,
        options: &DeleteOptions,
    ) -> Result<Rc<Live>, ApiError> {
        self.0.catalog.note_write(collection.resource);
        self.0.delete(collection, name, options, false).await
    }
}

impl Cluster<'_> {
    pub async fn dry_run(&self, request: WriteRequest<'_>) -> Result<Stored, ApiError> {
        // OpenShift ignores `dryRun` on a ProjectRequest and would really create the Project.
        if project::is_request(request.body) {
            return Ok(Stored {
                live: self.received(project::requested_by(request.body)),
                is_new: true,
                warnings: Vec::new(),
            });
        }
        self.write(request, true).await
    }

    pub async fn dry_run_delete(
        &self,
        collection: Collection<'_>,
        name: &str,
        options: &DeleteOptions,
    ) -> Result<(), ApiError> {
        self.delete(collection, name, options, true).await.map(drop)
    }

    pub(crate) async fn write(
        &self,
        request: WriteRequest<'_>,
        is_dry_run: bool,
    ) -> Result<Stored, ApiError> {
        let retry = match is_dry_run {
            true => Retry::Freely,
            false if request.name.is_empty() && request.collection.resource.is_readable => {
                Retry::OnlyIfNotDone
            }
            false => Retry::Idempotent,
        };
        let reply = self.call(request.to_http(is_dry_run)?, retry).await?;
        let is_new = reply.code == 201 || request.verb == Verb::Create;
        Ok(Stored { live: self.received(reply.body), is_new, warnings: reply.warnings })
    }

    /// Dependents are deleted in the background unless the options say otherwise.
    async fn delete(
        &self,
        collection: Collection<'_>,
        name: &str,
        options: &DeleteOptions,
        is_dry_run: bool,
    ) -> Result<Rc<Live>, ApiError> {
        let mut options = options.clone();
        options.propagation_policy.get_or_insert_with(|| "Background".into());
        let mut request = collection.requests()?.delete(name, &DeleteParams::default())?;
        if is_dry_run {
            options.dry_run = Some(vec!["All".into()]);
            // The server ignores the query when the request has a body. We add this for readers of the audit log.
            add_parameter(&mut request, "dryRun=All")?;
        }
        *request.body_mut() = serde_json::to_vec(&options).map_err(ApiError::malformed)?;
        let retry = if is_dry_run { Retry::Freely } else { Retry::Idempotent };
        Ok(self.received(self.call(request, retry).await?.body))
    }
}

impl WriteRequest<'_> {
    /// Builds the HTTP request. kube builds the path and the query. We serialize the body ourselves, because kube would
    /// not escape it for the server's YAML parser.
    fn to_http(self, dry_run: bool) -> Result<Request<Vec<u8>>, ApiError> {
        let Self { collection, name, verb, .. } = self;
        let requests = if project::is_request(self.body) {
            let api_version = &collection.resource.api_version;
            ResourceType::known(api_version, "ProjectRequest", "projectrequests", false)
                .within("")
                .requests()?
        } else {
            collection.requests()?
        };
        let field_manager = (!self.manager.is_empty()).then(|| self.manager.to_owned());
        let post = PostParams { dry_run, field_manager: field_manager.clone() };
        let force = verb == Verb::Apply { force: true };
        let patch = PatchParams { dry_run, force, field_manager, field_validation: None };
        let mut request = match verb {
            Verb::Create => requests.create(&post, Vec::new())?,
            Verb::Replace => requests.replace(name, &post, Vec::new())?,
            Verb::Apply { .. } => requests.patch(name, &patch, &Patch::Apply(()))?,
            Verb::StrategicPatch => requests.patch(name, &patch, &Patch::Strategic(()))?,
            Verb::MergePatch | Verb::JsonPatch => requests.patch(name, &patch, &Patch::Merge(()))?,
        };
        // kube's `Patch::Json` takes only a parsed patch, so we build a merge patch and change its content type.
        if verb == Verb::JsonPatch {
            request
                .headers_mut()
                .insert(header::CONTENT_TYPE, HeaderValue::from_static("application/json-patch+json"));
        }
        // kube supports `fieldValidation` for a patch, but not for a create or a replace.
        add_parameter(&mut request, self.validation.parameter())?;
        // The server parses an apply as YAML, which forbids or folds some characters that JSON leaves unescaped.
        let body = json::escape(&self.body.to_string(), |c| {
            matches!(c, '\x7f'..='\u{a0}' | '\u{2028}' | '\u{2029}' | '\u{feff}' | '\u{fffe}' | '\u{ffff}')
        });
        *request.body_mut() = body.into();
        Ok(request)
    }
}

impl Validation {
    fn parameter(self) -> &'static str {
        match self {
            Self::Strict => "fieldValidation=Strict",
            Self::Warn => "fieldValidation=Warn",
            Self::Ignore => "fieldValidation=Ignore",
        }
    }
}

/// Appends a query parameter. kube's URIs for writes always have a `?`, even when the query is empty.
pub(crate) fn add_parameter(request: &mut Request<Vec<u8>>, parameter: &str) -> Result<(), ApiError> {
    *request.uri_mut() = format!("{}&{parameter}", request.uri()).parse().map_err(ApiError::malformed)?;
    Ok(())
}
