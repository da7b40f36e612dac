//! Uses server-side dry runs to find out what a write would do.

use std::cell::RefCell;
use std::rc::Rc;

use cluster::object::{Live, Object};
use cluster::{ApiError, Cluster, Lookup, Stored, Verb, object};
use serde_json::Value;

use super::update::{REREADS, fallback, pre_apply_patch};
use super::{Step, Target, Write, WriteOptions};
use crate::engine::failure::Failure;

pub struct DryRunner<'a> {
    pub(super) cluster: &'a Cluster<'a>,
    options: &'a WriteOptions,
    /// The error of a dry run that met an outage. Later dry runs fail with it at once, without each waiting for its own
    /// timeout.
    outage: RefCell<Option<ApiError>>,
}

impl<'a> DryRunner<'a> {
    pub fn new(cluster: &'a Cluster<'a>, options: &'a WriteOptions) -> Self {
        Self { cluster, options, outage: RefCell::default() }
    }

    pub(super) async fn dry_run(&self, target: &Target, write: &Write) -> Result<Stored, Failure> {
        if let Some(outage) = self.outage.borrow().clone() {
            return Err(outage.into());
        }
        let mut request = write.request(target.collection()?, self.options.validation);
        if let Some(pre_apply_patch) = &write.pre_apply_patch {
            (request.verb, request.body) = (Verb::JsonPatch, &pre_apply_patch.dry_run_patch);
        }
        let tried = self.cluster.dry_run(request).await;
        if let Some(outage) = tried.as_ref().err().filter(|error| error.is_outage()) {
            self.outage.replace(Some(outage.clone()));
        }
        Ok(tried?)
    }

    /// Dry-runs a write to the object `live`. A replace gets its `resourceVersion`, because custom resources cannot be
    /// replaced without one.
    pub(super) async fn dry_run_over(
        &self,
        target: &Target,
        write: &Write,
        live: Option<&Live>,
    ) -> Result<Stored, Failure> {
        let version = live.filter(|_| write.verb == Verb::Replace).map(|live| live.object.resource_version());
        self.dry_run(target, &write.clone().with_metadata("resourceVersion", version.unwrap_or_default()))
            .await
    }

    /// Returns `named`, the API version that the server complained of, and every other version in the object's
    /// `managedFields` that is no longer served.
    async fn dropped_versions(&self, named: &str, live: &Live) -> Vec<String> {
        let mut dropped = vec![named.to_owned()];
        for version in live.managers().into_iter().filter_map(|entry| entry.api_version) {
            if matches!(self.cluster.lookup(&version, live.object.kind()).await, Ok(Lookup::Unknown)) {
                dropped.push(version);
            }
        }
        dropped
    }

    /// Dry-runs the write, and tries a fallback after each refusal that has one. Afterwards, `write` holds the last
    /// request that was tried, and `unknown_fields` those that were left out of it.
    pub(super) async fn dry_run_with_fallbacks(
        &self,
        step: &Step,
        write: &mut Write,
        unknown_fields: &mut Vec<String>,
    ) -> Result<Stored, Failure> {
        let live = step.live().map(|live| &**live);
        let mut first_type_said: Option<Failure> = None;
        loop {
            let failure = match self.dry_run_over(&step.target, write, live).await {
                Ok(stored) => return Ok(stored),
                Err(failure) => failure,
            };
            let named = failure.api.as_deref().and_then(pre_apply_patch::dropped_version);
            if let Some((named, live)) =
                named.zip(live).filter(|_| write.verb.is_apply() && write.pre_apply_patch.is_none())
            {
                let dropped = self.dropped_versions(named, live).await;
                write.pre_apply_patch = Some(pre_apply_patch::for_dropped_versions(write, live, &dropped));
                continue;
            }
            let next =
                failure.api.as_deref().and_then(|refusal| fallback::next(write, refusal, live, self.options));
            let Some(next) = next else { return Err(first_type_said.unwrap_or(failure)) };
            if next.verb.is_apply() && next.body != write.body {
                unknown_fields.extend(
                    failure.api.iter().flat_map(|refusal| refusal.unknown_fields()).map(str::to_owned),
                );
            }
            // If the next patch type fails too, report the error of the first one, which describes the real problem.
            if !write.verb.is_apply() && next.verb != write.verb && failure.http_status() != Some(415) {
                first_type_said.get_or_insert(failure);
            }
            *write = next;
        }
    }

    /// Returns the object as the server would create it, with defaults. The dry run uses another name, since the real
    /// one is taken.
    pub(super) async fn as_if_new(&self, target: &Target, write: &Write) -> Option<Live> {
        let stem: String = target.id.name.chars().take(40).collect();
        let stand_in = format!("{}-dry-run", stem.trim_end_matches(['-', '.']));
        let mut creation = write.as_creation();
        object::set(Rc::make_mut(&mut creation.body), &["metadata", "name"], stand_in.as_str());
        let created = self.dry_run(target, &creation).await.ok()?.live;
        // The server copies a Job's name into its labels.
        let mut object = Value::clone(&created.object);
        object::each_text(&mut object, &mut |text| {
            if *text == stand_in {
                text.clone_from(&target.id.name);
            }
        });
        Some(Live::with_managers(object, &created.managers()))
    }

    /// Returns the declared object with the server's defaults. A field manager with the operation `Update` owns the
    /// defaulted fields too, and only the server knows which they are.
    pub async fn with_defaults(&self, target: &Target, write: &Write, live: &Live) -> Option<Rc<Value>> {
        let replacement = Write { verb: Verb::Replace, pre_apply_patch: None, patch: None, ..write.clone() };
        let mut version = live.object.resource_version().to_owned();
        for _ in 0..REREADS {
            match self.dry_run(target, &replacement.clone().with_metadata("resourceVersion", &version)).await
            {
                Ok(replaced) => return Some(replaced.live.object.clone()),
                Err(failure) if failure.http_status() == Some(409) => {}
                Err(_) => break,
            }
            let now = self.cluster.fetch(target.collection().ok()?, &target.id.name).await.ok()??;
            version = now.object.resource_version().to_owned();
        }
        Some(self.as_if_new(target, write).await?.object)
    }
}
