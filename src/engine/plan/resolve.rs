//! Gives each document its kind, namespace, final form and place in the order.

use std::collections::{HashMap, HashSet};
use std::rc::Rc;

use anyhow::Context;
use cluster::object::conventions::{helm, masked_fields};
use cluster::object::input::{misplaced_keys, normalize};
use cluster::object::kinds::project;
use cluster::object::{Id, Object, Prerequisite, identity, selector};
use cluster::{ApiError, Cluster, Lookup, ResourceType, Selectors, object};
use jinja::condition;
use serde_json::Value;

use super::helm::hooks;
use super::{Change, Goal, Method, Observed, Options, Plan, Skip, Step, Target, declare};
use crate::engine::failure::{Code, Failure, Stage};
use crate::engine::manifest;
use crate::engine::manifest::rules::Rules;
use crate::engine::manifest::{Document, Part, Preparation, Source};
use crate::engine::release::Release;
use crate::engine::state::State;

/// Guesses from the kind's name whether an object is cluster-scoped, for when the cluster cannot be asked.
pub fn looks_cluster_scoped(object: &Value) -> bool {
    object.kind().starts_with("Cluster") && object.namespace().is_empty()
        || identity::is_cluster_scoped_kind(object.kind())
}

/// What a CRD that is still to come says about the kind that it defines.
struct Definition {
    is_namespaced: bool,
    versions: Vec<String>,
}

type Definitions = HashMap<Prerequisite, Definition>;

fn definitions<'v>(objects: impl Iterator<Item = &'v Value>) -> Definitions {
    let define = |crd: &Value| {
        let served = crd.items("/spec/versions").iter().filter(|version| version["served"] != false);
        let versions = served.map(|version| version.text("/name").to_owned()).collect();
        Some((
            Prerequisite::provided_by(crd)?,
            Definition { is_namespaced: crd["spec"]["scope"] != "Cluster", versions },
        ))
    };
    objects.filter(|object| object.is_crd()).filter_map(define).collect()
}

fn definition_of<'d>(object: &Value, definitions: &'d Definitions) -> Option<&'d Definition> {
    let ([_, kind], version) = (Prerequisite::needed_by(object), object.api_version().rsplit('/').next()?);
    definitions.get(&kind).filter(|definition| definition.versions.iter().any(|served| served == version))
}

pub async fn unknown_kind(cluster: &Cluster<'_>, object: &Value, remedy: &str) -> Failure {
    let subresource = match (object.group(), object.kind()) {
        ("authentication.k8s.io", "TokenRequest") => {
            Some(("token of a ServiceAccount", "kubectl create token"))
        }
        ("policy", "Eviction") => Some(("eviction of a Pod", "kubectl drain")),
        ("autoscaling", "Scale") => Some(("scale of a workload", "state: patched with spec.replicas")),
        _ => None,
    };
    if let Some((what, way)) = subresource {
        let message =
            format!("it is no object, but the subresource {what}, which this module cannot write. Use {way}");
        return Failure::new(Code::UnknownKind, message);
    }
    let (kind, api_version, advice) =
        (object.kind(), object.api_version(), cluster.advice(object.kind()).await);
    Failure::new(
        Code::UnknownKind,
        format!("unknown kind: the cluster does not serve {kind} in {api_version}.{advice} {remedy}"),
    )
}

pub fn unavailable(api_version: &str, error: ApiError) -> Failure {
    let message =
        format!("the API {api_version} is unavailable. Check its APIService and the Pods behind it");
    Failure::explaining(error, Code::ServiceUnavailable, message)
}

/// Turns documents into undecided steps. It uses the cluster only for discovery, and to list the objects that a
/// document without a name selects.
pub(super) struct Resolver<'a> {
    pub cluster: &'a Cluster<'a>,
    pub options: &'a Options,
    pub release: Option<&'a Release>,
}

impl Resolver<'_> {
    /// Adds a step to `plan` for each document. Hooks are returned instead, because they join the plan only once it is
    /// known what else changes.
    pub(super) async fn resolve(
        &self,
        plan: &mut Plan,
        mut documents: Vec<Document>,
    ) -> Result<Vec<Step>, Failure> {
        let options = self.options;
        plan.deletes_selection = options.state == State::Absent
            && !options.label_selectors.is_empty()
            && !options.delete_all
            && matches!(documents.as_slice(), [only] if only.object.name().is_empty());
        let definitions =
            definitions(options.earlier_crds.iter().chain(documents.iter().map(|document| &document.object)));
        let objects = documents.iter().map(|document| &document.object);
        let kinds = objects.map(|object| (object["apiVersion"].as_str().unwrap_or("v1"), object.kind()));
        self.cluster.discover(kinds).await;
        for document in &mut documents {
            let written = document.object["metadata"].get("namespace").cloned();
            self.identify(&mut document.object, &definitions).await;
            self.check_namespace(document, written.as_ref())?;
        }
        let preparation = Preparation {
            rules: &options.rules,
            will_be_written: options.state != State::Absent,
            append_hash: options.append_hash && !options.is_going_back,
            restart_on_config: options.restart_on_config,
            default_namespace: "",
        };
        let mut warnings = Vec::new();
        let mut documents = manifest::prepare(documents, preparation, &mut warnings)?;
        // A revision's rules may be about documents that it does not hold, such as hooks.
        plan.warnings.extend(warnings.into_iter().filter(|_| !options.is_going_back));
        if options.state == State::Absent {
            documents.reverse();
        }

        let selector = selector::parse(&options.label_selectors)?;
        let has_hooks = self.options.writing.method == Method::Apply
            && options.state != State::Patched
            && (self.release.is_some() || hooks::accompany_something(&documents));
        let (mut hooks, mut unreachable) = (Vec::new(), None);
        for document in documents {
            let has_own_crd = definition_of(&document.object, &definitions).is_some();
            let lookup = self.cluster.lookup(document.object.api_version(), document.object.kind()).await;
            let resource =
                if let Ok(Lookup::Found(resource)) = &lookup { Some(resource.clone()) } else { None };
            let original = options.apply_set.is_some().then(|| document.clone());
            let mut step = Step::new(self.target(document, resource, has_own_crd)?);
            hooks::recognise(&mut step, has_hooks);
            let is_selected =
                step.target.part == Part::Namespace || selector::matches(&selector, &step.target.object);
            // The other states select by the labels of the live object.
            if options.state == State::Present && !is_selected {
                step.change = Change::Skip(Skip::FilteredOut);
            }
            let is_stored = step.is_open() && step.target.joins_set();
            plan.documents.extend(original.filter(|_| is_stored));
            if let Err(error) = self.check_kind(&mut step, lookup).await {
                unreachable.get_or_insert(error);
            }
            if step.target.rules.hook.is_some() { hooks.push(step) } else { plan.steps.push(step) }
        }
        if options.restart_on_config && options.state != State::Absent {
            declare::restart::link(&mut plan.steps)?;
        }
        match unreachable {
            Some(error) => Err(error.into()),
            None => self.expand_nameless(plan).await.map(|()| hooks),
        }
    }

    /// Spells the kind as the server does. Gives a namespaced object a namespace if it lacks one, and removes the
    /// namespace of a cluster-scoped object.
    async fn identify(&self, object: &mut Value, definitions: &Definitions) {
        let has_version = !object.api_version().is_empty();
        if !has_version {
            object::set(object, &["apiVersion"], "v1");
        }
        let resource = match self.cluster.lookup(object.api_version(), object.kind()).await {
            Ok(Lookup::Found(resource)) => Some(resource),
            Ok(Lookup::Unknown) if !has_version => {
                self.cluster.lookup_in_version("v1", object.kind()).await.ok().flatten()
            }
            _ => None,
        };
        if let Some(resource) = resource {
            return self.fit(object, &resource);
        }
        let definition = definition_of(object, definitions);
        self.place(
            object,
            definition.map_or(!looks_cluster_scoped(object), |definition| definition.is_namespaced),
        );
    }

    /// Refuses a document that would end up in a namespace that nobody has chosen. `written` is what it said itself.
    fn check_namespace(&self, document: &Document, written: Option<&Value>) -> Result<(), Failure> {
        let Document { object, source, part, .. } = document;
        let (namespace, wanted) = (object.namespace(), self.options.namespace.as_deref());
        let problem = match wanted {
            _ if namespace.is_empty() || *part != Part::Own => return Ok(()),
            None if written.is_some_and(|written| written.text("").is_empty()) => {
                "metadata.namespace is empty. Give it a value, or set the option namespace".to_owned()
            }
            Some(wanted) if self.options.is_namespace_enforced && wanted != namespace => format!(
                "it is in the namespace {namespace}, but --namespace says {wanted}. To give only a default, use \
                 --option namespace={wanted}"
            ),
            _ => return Ok(()),
        };
        Err(Failure::new(
            Code::Invalid,
            format!("{source}: {problem}.{}", source.pointer("metadata.namespace")),
        ))
    }

    fn fit(&self, object: &mut Value, resource: &ResourceType) {
        object::set(object, &["apiVersion"], resource.api_version.as_str());
        object::set(object, &["kind"], resource.kind.as_str());
        self.place(object, resource.is_namespaced);
    }

    fn place(&self, object: &mut Value, is_namespaced: bool) {
        if !is_namespaced {
            object::remove(object, "/metadata", "namespace");
        } else if object.namespace().is_empty() {
            let namespace = self.options.namespace.as_deref().unwrap_or(self.cluster.default_namespace());
            object::set(object, &["metadata", "namespace"], namespace);
        }
    }

    /// Returns the step adapted to `resource`, for a kind that the cluster has just begun to serve.
    pub(super) fn with_kind(&self, step: &Step, resource: Rc<ResourceType>) -> Step {
        let mut object = Value::clone(&step.target.object);
        self.fit(&mut object, &resource);
        if resource.has_status {
            object::remove(&mut object, "", "status");
        }
        let (id, object, resource) = (Id::of(&object), Rc::new(object), Some(resource));
        Step {
            target: Rc::new(Target { id, object, resource, ..Target::clone(&step.target) }),
            // Forget the observed object: it was read through another API version, and so has another form.
            observed: Observed::Absent,
            ..step.clone()
        }
    }

    /// Builds a step's target, with the object normalized into the form that is sent to the server.
    fn target(
        &self,
        document: Document,
        resource: Option<Rc<ResourceType>>,
        has_own_crd: bool,
    ) -> anyhow::Result<Target> {
        let Document {
            mut object,
            source,
            file_name,
            sharing,
            part,
            random_fields,
            kept_fields,
            mut rules,
            is_withheld,
            ..
        } = document;
        check_expressions(&rules, &source)?;
        let goal = if self.options.state == State::Absent { Goal::Absent } else { Goal::Present };
        // Keep the `resourceVersion` of an inline definition that is patched or replaced. It is the user's guard
        // against lost updates.
        let keeps_version = self.options.writing.method != Method::Apply && file_name.is_none();
        let version = object::remove(&mut object, "/metadata", "resourceVersion");
        normalize::drop_bookkeeping(&mut object);
        if let Some(version) = version.filter(|_| keeps_version) {
            object::set(&mut object, &["metadata", "resourceVersion"], version);
        }
        project::fold_request_fields(&mut object);
        let is_built_in = identity::is_built_in(object.group());
        let mut warnings: Vec<String> = misplaced_keys::drop(&mut object, |_| is_built_in)
            .into_iter()
            .map(misplaced_keys::warning)
            .collect();
        let mut valueless_keys = Vec::new();
        if self.options.writing.method != Method::Patch {
            let is_a_slip = |key: &&str| {
                goal == Goal::Present
                    && part == Part::Own
                    && !rules.generated_keys().iter().any(|made| made == key)
            };
            valueless_keys
                .extend(normalize::valueless_keys(&object).into_iter().filter(is_a_slip).map(str::to_owned));
            normalize::settle_nulls(&mut object);
            normalize::drop_open_node_ports(&mut object);
        }
        normalize::declare_account_alias(&mut object);
        normalize::fold_string_data(&mut object);
        normalize::leave_aggregated_rules(&mut object);
        if resource.as_ref().is_some_and(|resource| resource.has_status) {
            object::remove(&mut object, "", "status");
        }
        if let Some(release) =
            self.release.filter(|_| part == Part::Chart && object.annotation(helm::HOOK).is_none())
        {
            helm::mark(&mut object, &release.namespace, &release.name);
        }
        if goal == Goal::Present {
            // The rule `run` applies only to a whole Job, and not to a patch of one.
            rules
                .run
                .take_if(|_| self.options.state == State::Patched || !object["spec"]["template"].is_object());
            if matches!(part, Part::ChartCrds | Part::Namespace) {
                rules.create_only.get_or_insert(true);
            }
            warnings.extend(declare::seed(&mut object, &rules)?);
            if self.options.vaulted.has_vaulted() {
                masked_fields::note(&mut object, &|text| self.options.vaulted.mask_field(text).is_some());
            }
        }
        let manager = self.options.naming.manager(file_name.as_deref());
        let manager_without_set = self.options.naming.manager_without_set(file_name.as_deref());
        let (id, object, source) = (Id::of(&object), Rc::new(object), Some(source));
        Ok(Target {
            id,
            goal,
            object,
            source,
            part,
            event: None,
            resource,
            has_own_crd,
            manager,
            manager_without_set,
            sharing,
            is_withheld,
            backup: None,
            rules,
            configs: Vec::new(),
            predecessor: None,
            valueless_keys,
            random_fields,
            kept_fields,
            warnings,
        })
    }

    /// Fails the step if the cluster does not serve its kind and is not expected to. Returns an error only if discovery
    /// itself failed.
    async fn check_kind(&self, step: &mut Step, lookup: Result<Lookup, ApiError>) -> Result<(), ApiError> {
        let Target { id, object, has_own_crd, goal, .. } = &*step.target.clone();
        let is_extension = !identity::is_built_in(&id.group);
        let may_come =
            is_extension && *goal == Goal::Present && (*has_own_crd || self.options.kind_timeout > 0);
        step.change = match lookup? {
            Lookup::Found(_) => return Ok(()),
            _ if may_come || !step.is_open() => return Ok(()),
            Lookup::Unavailable(error) => {
                Change::Failed(Stage::Resolving, unavailable(object.api_version(), error))
            }
            // Check the whole API group, since the object may still exist under another version.
            Lookup::Unknown
                if is_extension
                    && *goal == Goal::Absent
                    && matches!(
                        self.cluster.lookup_in_group(&id.group, &id.kind).await?,
                        Lookup::Unknown
                    ) =>
            {
                let advice = if *has_own_crd { String::new() } else { self.cluster.advice(&id.kind).await };
                step.warnings.push(format!(
                    "the cluster does not serve this kind, so its CRD is taken to be gone.{advice}"
                ));
                Change::Unchanged
            }
            Lookup::Unknown => {
                let remedy = "If something is still installing it, set kind_timeout.";
                Change::Failed(Stage::Resolving, unknown_kind(self.cluster, object, remedy).await)
            }
        };
        Ok(())
    }

    /// Handles the documents without a name. Under `state: absent` or `patched`, one that selects objects becomes a step
    /// for each match. Others are an error, unless they need no name (as with `generateName`) or can be skipped.
    async fn expand_nameless(&self, plan: &mut Plan) -> Result<(), Failure> {
        let options = self.options;
        let is_kind_only = options.is_kind_only;
        let selects = !options.label_selectors.is_empty()
            || is_kind_only && options.delete_all && options.state == State::Absent;
        let mut listed: HashSet<Id> = plan.steps.iter().map(|step| step.target.id.clone()).collect();
        for mut step in std::mem::take(&mut plan.steps) {
            let Target { id, object, source, resource, manager, .. } = &*step.target.clone();
            let has_prefix = !object.text("/metadata/generateName").is_empty();
            let needs_no_name = has_prefix || resource.as_ref().is_some_and(|resource| !resource.is_readable);
            match (resource, options.state) {
                _ if !id.name.is_empty() || !step.is_open() => {}
                (_, State::Present) if needs_no_name => {}
                (Some(resource), State::Absent | State::Patched) if !has_prefix && selects => {
                    let labels = options.label_selectors.join(",");
                    for found in self
                        .cluster
                        .list(resource.within(&id.namespace), Selectors::labels(&labels))
                        .await?
                        .into_iter()
                        .rev()
                    {
                        let live = self.cluster.received(found);
                        // Several documents may select one object.
                        if options.state == State::Patched {
                            plan.steps.push(named(&step, live.object.name()));
                        } else if listed.insert(Id::of(&live.object)) {
                            plan.steps.push(Step::found(
                                live,
                                resource.clone(),
                                Goal::Absent,
                                manager.clone(),
                            ));
                        }
                    }
                    continue;
                }
                (_, State::Absent | State::Patched) if is_kind_only => {
                    let more = if options.state == State::Absent {
                        ", label_selectors or delete_all"
                    } else {
                        " or label_selectors"
                    };
                    let message =
                        format!("The task does not say which {} it is about. Set name{more}.", id.kind);
                    return Err(Failure::new(Code::Invalid, message));
                }
                (_, State::Absent | State::Patched) if needs_no_name => {
                    plan.warnings.push(format!("{id} has no name, so it is skipped."));
                    step.change = Change::Skip(Skip::NotApplicable);
                }
                _ => {
                    let pointer =
                        source.as_ref().map(|source| source.pointer("metadata.name")).unwrap_or_default();
                    let source = source.as_ref().map(ToString::to_string).unwrap_or_default();
                    return Err(Failure::new(
                        Code::Invalid,
                        format!("{source} has no name. Set metadata.name on this {}.{pointer}", id.kind),
                    ));
                }
            }
            plan.steps.push(step);
        }
        Ok(())
    }
}

/// The step of a document without a name, for the object that it has selected.
fn named(step: &Step, name: &str) -> Step {
    let mut object = Value::clone(&step.target.object);
    object::set(&mut object, &["metadata", "name"], name);
    Step::new(Target { id: Id::of(&object), object: object.into(), ..Target::clone(&step.target) })
}

fn check_expressions(rules: &Rules, source: &Source) -> anyhow::Result<()> {
    for (name, expression) in [("wait_until", &rules.wait_until), ("wait_fail_if", &rules.wait_fail_if)] {
        let checked = expression.as_deref().map(condition::check).transpose();
        checked.with_context(|| format!("{source}: its rule {name} is not valid"))?;
    }
    Ok(())
}
