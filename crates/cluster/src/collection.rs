//! The objects that a request is about, and the path that leads to them.

use kube::core::params::{ListParams, WatchParams};
use kube::core::{ApiResource, DynamicObject, GroupVersionKind, Request, Resource};

use crate::ResourceType;
use crate::client::error::{ApiError, ErrorKind};

/// The objects of one kind, in one namespace if the kind has them.
#[derive(Clone, Copy)]
pub struct Collection<'a> {
    pub resource: &'a ResourceType,
    pub namespace: &'a str,
}

impl Collection<'_> {
    /// Returns kube's request builder for this collection. The builder refuses an object name that would lead to
    /// another path.
    pub(crate) fn requests(&self) -> Result<Request, ApiError> {
        let Self { resource, namespace } = *self;
        // kube does not check the namespace. With an invalid one, a request could reach far more than was meant.
        if resource.is_namespaced && (matches!(namespace, "" | "." | "..") || namespace.contains('/')) {
            let message = format!("'{namespace}' cannot be the name of a namespace");
            return Err(ApiError::new(ErrorKind::BadRequest, message));
        }
        let kind = GroupVersionKind::gvk(resource.group(), resource.version(), &resource.kind);
        let described = ApiResource::from_gvk_with_plural(&kind, &resource.plural);
        Ok(Request::new(DynamicObject::url_path(&described, resource.is_namespaced.then_some(namespace))))
    }
}

/// Narrows a list or a watch. An empty selector selects everything.
#[derive(Clone, Copy, Default)]
pub struct Selectors<'a> {
    pub labels: &'a str,
    pub fields: &'a str,
}

impl<'a> Selectors<'a> {
    pub const NONE: Self = Self { labels: "", fields: "" };

    pub fn labels(labels: &'a str) -> Self {
        Self { labels, ..Self::NONE }
    }

    pub fn fields(fields: &'a str) -> Self {
        Self { fields, ..Self::NONE }
    }

    pub(crate) fn for_list(self) -> ListParams {
        ListParams {
            label_selector: given(self.labels),
            field_selector: given(self.fields),
            ..Default::default()
        }
    }

    pub(crate) fn for_watch(self) -> WatchParams {
        let params = WatchParams::default().disable_bookmarks();
        WatchParams { label_selector: given(self.labels), field_selector: given(self.fields), ..params }
    }
}

fn given(selector: &str) -> Option<String> {
    (!selector.is_empty()).then(|| selector.to_owned())
}
