//! One resource on its way through the rollout.

use std::rc::Rc;
use std::time::Instant;

use serde_json::Value;

use super::live::Live;
use super::send::Written;
use crate::cluster::{ApiError, Collection, ResourceType};
use crate::manifest::identity::Id;
use crate::manifest::order::Prerequisite;
use crate::manifest::{Document, Object};
use crate::report::Outcome;

pub struct Item {
    /// Its object is what gets sent.
    pub document: Document,
    /// Nothing while the cluster does not serve the kind.
    pub resource: Option<Rc<ResourceType>>,
    /// A CRD of this task defines its kind.
    pub has_own_crd: bool,
    pub manager: String,
    pub presence: Presence,
    pub read_at: Instant,
    pub verdict: Verdict,
    /// The object just as our write left it.
    pub written: Option<Rc<Value>>,
    pub was_created: bool,
    pub outcome: Outcome,
    /// Its place in the result.
    pub index: usize,
    pub is_announced: bool,
}

pub enum Presence {
    Absent,
    Present(Rc<Live>),
    /// The user may not read it, and can at most create it.
    Hidden(ApiError),
}

/// What planning found out.
pub enum Verdict {
    /// The server was not asked, or could not judge yet.
    Open,
    Unchanged,
    /// The content is right, but the ownership of fields is not.
    Adopt,
    /// With the dry run's result, in check mode and for a CRD.
    Changes(Option<Written>),
    Refused(ApiError),
    /// Nothing is to be done with it: it is filtered out, has failed, or has no kind to exist as.
    Settled,
}

impl Item {
    pub fn new(document: Document, resource: Option<Rc<ResourceType>>) -> Self {
        Self {
            outcome: Outcome::new(&document.object, Some(document.source.clone())),
            document,
            resource,
            has_own_crd: false,
            manager: String::new(),
            presence: Presence::Absent,
            read_at: Instant::now(),
            verdict: Verdict::Open,
            written: None,
            was_created: false,
            index: 0,
            is_announced: false,
        }
    }

    /// For an object that was found in the cluster, and that no document names.
    pub fn found(live: Live, resource: Rc<ResourceType>) -> Self {
        let source = crate::manifest::Source { file: String::new(), document: 0 };
        let mut item =
            Self::new(Document { object: (*live.object).clone(), source, file_name: None }, Some(resource));
        item.outcome.source = None;
        item.presence = Presence::Present(Rc::new(live));
        item
    }

    pub fn object(&self) -> &Value {
        &self.document.object
    }

    pub fn name(&self) -> &str {
        self.object().name()
    }

    pub fn live(&self) -> Option<&Rc<Live>> {
        if let Presence::Present(live) = &self.presence { Some(live) } else { None }
    }

    pub fn collection(&self) -> Result<Collection<'_>, ApiError> {
        let resource =
            self.resource.as_deref().ok_or_else(|| ApiError::local("NotFound", "its kind is not served"))?;
        Ok(Collection { resource, namespace: self.object().namespace() })
    }

    pub fn is_settled(&self) -> bool {
        matches!(self.verdict, Verdict::Settled)
    }

    /// A Namespace or CRD.
    pub fn is_prerequisite(&self) -> bool {
        Prerequisite::provided_by(self.object()).is_some()
    }

    /// To be called when the object's identity has changed.
    pub fn reidentify(&mut self) {
        self.outcome.id = Id::of(self.object());
        self.outcome.api_version = self.object().api_version().to_owned();
    }
}

impl AsRef<Document> for Item {
    fn as_ref(&self) -> &Document {
        &self.document
    }
}
