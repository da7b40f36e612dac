//! Finds out whether two calls go to the same cluster, whatever options, kubeconfig or machine each of them uses.

use anyhow::Result;
use base::environment::Environment;
use base::masking::Secrets;
use cluster::Access;
use cluster::batch::{OWN_NAMESPACE, Readings};
use cluster::object::Object;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::{Page, entries};
use crate::engine::digest::digest;
use crate::engine::frontend::{Caller, ExecutionTarget};
use crate::engine::plan::set::apply_set::ApplySet;

const SYSTEM_NAMESPACE: &str = "/api/v1/namespaces/kube-system";

/// What is known of a call's cluster, the surest first.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct ClusterId {
    /// The uid of the set's parent, which every user of the set may read.
    parent: Option<String>,
    /// The uid of the Namespace `kube-system`.
    system: Option<String>,
    /// A digest of the way to the server.
    route: String,
    /// The task runs with a kubeconfig that the controller cannot see.
    #[serde(default)]
    is_remote: bool,
}

impl ClusterId {
    pub fn is_same(&self, other: &Self) -> bool {
        self.has_same_uid(other).unwrap_or(self.route == other.route)
    }

    /// It is also true where nothing is known, because two machines may well reach one cluster.
    pub fn may_be_same(&self, other: &Self) -> bool {
        self.has_same_uid(other).unwrap_or(self.route == other.route || self.is_remote || other.is_remote)
    }

    fn has_same_uid(&self, other: &Self) -> Option<bool> {
        let by = |ours: &Option<String>, theirs: &Option<String>| Some(ours.as_ref()? == theirs.as_ref()?);
        by(&self.parent, &other.parent).or(by(&self.system, &other.system))
    }
}

pub struct Identifier<'a> {
    pub caller: &'a Caller,
    pub access: Access<'a>,
    pub secrets: &'a Secrets,
    pub target: ExecutionTarget,
}

impl Identifier<'_> {
    /// For a task that runs once. It costs no request.
    pub fn by_route(&self) -> ClusterId {
        self.unasked(self.route_and_settings().0)
    }

    /// For one of several passes. `read` gets API paths from where the task runs. `set` is the set that it prunes.
    pub fn by_asking(
        &self,
        set: Option<&ApplySet>,
        mut read: impl FnMut(Vec<String>) -> Result<Readings>,
    ) -> Result<ClusterId> {
        let (route, settings) = self.route_and_settings();
        let mut fetch = |path: String| -> Result<Option<Value>> {
            let answer = read(vec![path])?.answers.into_values().next();
            Ok(answer.filter(|answer| answer.code == 200).map(|answer| answer.body))
        };
        let mut id = self.unasked(route);
        if let Some(set) = set
            && let Some(parent) = fetch(format!("/api/v1/namespaces/{OWN_NAMESPACE}/secrets/{}", set.name))?
        {
            id.parent = Some(parent.uid().to_owned());
            // A pass that has just created the parent could not note its uid.
            let last_call = set.read(&parent).ok().and_then(|state| state.history.last_call);
            if last_call.is_none_or(|call| call.task != self.caller.task) {
                return Ok(id);
            }
        }
        let page = Page::new(&self.caller.ledger, &format!("cluster {} {settings}", self.caller.task));
        id.system = match entries(&page.read()).pop() {
            Some(known) => known,
            None => {
                let uid = fetch(SYSTEM_NAMESPACE.into())?.map(|namespace| namespace.uid().to_owned());
                page.append(&uid)?;
                uid
            }
        };
        Ok(id)
    }

    fn unasked(&self, route: String) -> ClusterId {
        ClusterId { route, is_remote: self.target != ExecutionTarget::ThisProcess, ..ClusterId::default() }
    }

    /// Two digests: of the way to the server, and of everything that decides which cluster answers.
    fn route_and_settings(&self) -> (String, String) {
        let Access { connection, environment, .. } = self.access;
        let is_here = self.target == ExecutionTarget::ThisProcess;
        // An error in the settings is reported when the task connects.
        let known = is_here.then(|| self.access.destination(self.secrets).ok()).flatten();
        let (route, settings) = match known {
            Some(destination) => (destination.route, destination.settings),
            None => (self.route_of_another_machine(environment), String::new()),
        };
        (digest(&route), digest(&json!([route, settings, connection, environment]).to_string()))
    }

    /// Its kubeconfig cannot be seen from here, so the options that pick a server stand in for the address.
    fn route_of_another_machine(&self, environment: &Environment) -> String {
        let connection = self.access.connection;
        let variables = ["KUBECONFIG", "K8S_AUTH_KUBECONFIG", "K8S_AUTH_CONTEXT", "K8S_AUTH_HOST"];
        let options = json!([connection.kubeconfig, connection.context, connection.host]);
        json!([self.caller.machine, options, variables.map(|name| environment.get(name))]).to_string()
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::testing::typed;

    #[test]
    fn the_surest_fact_that_both_know_decides() {
        for (ours, theirs, is_same) in [
            ("{route: a}", "{route: a, system: x}", true),
            ("{route: a}", "{route: b, system: x}", false),
            ("{route: a, system: x}", "{route: b, system: x, parent: p}", true),
            ("{route: a, system: x}", "{route: a, system: z}", false),
            ("{route: a, parent: p}", "{route: b, parent: p, system: x}", true),
            ("{route: a, parent: p}", "{route: a, parent: q}", false),
        ] {
            assert_eq!(typed::<ClusterId>(ours).is_same(&typed(theirs)), is_same, "{ours} {theirs}");
        }
    }
}
