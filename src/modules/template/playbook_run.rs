//! What the controller knows of a task beyond its documents: the other calls of this run, and the playbook's commit.

use std::path::Path;

use anyhow::Result;
use base::environment::Environment;
use base::shutdown;
use cluster::SessionCache;

use crate::engine::frontend::{Caller, ExecutionTarget};
use crate::engine::ledger::cluster_id::{ClusterId, Identifier};
use crate::engine::ledger::fields;
use crate::engine::ledger::sets::Registration;
use crate::engine::plan::set::apply_set::ApplySet;
use crate::engine::plan::set::revision;
use crate::engine::plan::{Method, Options};
use crate::engine::source::Loader;
use crate::engine::state::State;

/// Notes the loaded documents in the run's ledger. `cache` gets what was learnt by connecting.
pub fn register(
    loader: &mut Loader,
    options: &Options,
    caller: &Caller,
    target: ExecutionTarget,
    cache: &mut SessionCache,
) -> Result<Option<Registration>> {
    let writes = matches!(options.state, State::Present | State::Patched) && !options.is_going_back;
    let applies = options.writing.method == Method::Apply && !loader.loaded.documents.is_empty();
    if !writes || !(applies || options.prune) {
        return Ok(None);
    }
    let cluster = identify(loader, options, caller, target, cache)?;
    let documents = &mut loader.loaded.documents;
    fields::compare(options, caller, &cluster, documents)?;
    let origin = || revision::origin_of(documents, Some(caller));
    (options.prune && options.apply_set.is_some())
        .then(|| Registration::new(options, caller, cluster, origin(), documents))
        .transpose()
}

fn identify(
    loader: &Loader,
    options: &Options,
    caller: &Caller,
    target: ExecutionTarget,
    cache: &mut SessionCache,
) -> Result<ClusterId> {
    let identifier = Identifier { caller, access: loader.access, secrets: loader.secrets, target };
    if options.pass.is_none() {
        return Ok(identifier.by_route());
    }
    let named = options.apply_set.as_ref().zip(options.namespace.as_ref()).filter(|_| options.prune);
    let set = named.and_then(|(name, namespace)| ApplySet::new(name, namespace).ok());
    identifier.by_asking(set.as_ref(), |paths| loader.read_cluster(paths, target, cache))
}

/// The commit that is checked out at `folder`. `None` outside of a repository, or without git.
pub fn commit_at(folder: &Path) -> Option<String> {
    let mut git = Environment::default().command("git");
    // A CI job often runs as another user than the one who owns its checkout.
    git.args(["-c", "safe.directory=*", "-C"]).arg(folder).args(["rev-parse", "--verify", "--quiet", "HEAD"]);
    let output = shutdown::run(&mut git).ok().filter(|output| output.status.success())?;
    Some(String::from_utf8(output.stdout).ok()?.trim().to_owned())
}
