//! What the role `manifests` tells a module, so that its applications are planned as one. roles/manifests/tasks is the
//! other end.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum RoleStage {
    /// Finds out what the application declares. It writes nothing, shows nothing and needs no approval.
    Look,
    /// Applies the application, and leaves what it would prune to the next stage.
    Apply,
    /// Prunes or removes the application, once all others are applied.
    Prune,
    /// Looks for sets that have left the list of applications.
    Strays,
}

/// One call for one application.
#[derive(Clone, Serialize, Deserialize)]
pub struct Application {
    /// Tells this use of the role, on this host, from all others.
    pub run: String,
    /// The application's index in `manifests_apps`.
    pub position: i64,
    pub stage: RoleStage,
    /// The call is a dry run that checks the approvals before the role's first write.
    pub is_rehearsal: bool,
    /// The application has an approval, so the real calls may do only what the rehearsal has seen.
    pub is_approved: bool,
    /// The variable `manifests_scope`.
    pub scope: String,
    /// For [`RoleStage::Strays`]: the namespace and the name of each application's set.
    #[serde(default)]
    pub sets: Vec<(String, String)>,
    /// For [`RoleStage::Prune`]: the uids of the members that may be pruned. The earlier calls supply them.
    #[serde(default)]
    pub leaving: BTreeSet<String>,
    /// For [`RoleStage::Prune`]: the uids of the objects that the other applications declare.
    #[serde(default)]
    pub claimed: BTreeSet<String>,
}

impl Application {
    /// Whether the call is a dry run that the user has not asked for.
    pub fn is_silent(&self) -> bool {
        self.is_rehearsal || self.stage == RoleStage::Look
    }
}
