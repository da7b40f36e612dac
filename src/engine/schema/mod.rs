//! Checks objects without a cluster: against the schemas of one version of Kubernetes, and against CRDs. It does no I/O.
//!
//! It must never refuse what a server would accept. So each rule here is one that `tests/cluster/test_check.py` has seen
//! a real server enforce.

mod catalog;
mod custom;
mod explain;
mod formats;
mod rules;
#[cfg(test)]
mod tests;

use std::collections::HashMap;
use std::rc::Rc;

use base::suggest::did_you_mean;
pub use catalog::{Catalog, Version};
use cluster::object::input::{misplaced_keys, normalize};
use cluster::object::{self, Object, identity};
use jsonschema::{Draft, PatternOptions, Validator};
use serde_json::Value;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Flaw {
    /// The version has no such kind, or none in this API version.
    UnknownKind,
    UnknownField,
    /// The server could not even decode the value.
    Malformed,
    /// The value is not among those that an enumeration allows.
    UnknownValue,
    /// The server's validation would refuse it, as for a missing field or a bad name.
    Invalid,
}

/// One thing that is wrong with an object. It quotes no value, since that may be secret.
#[derive(Clone, Debug, PartialEq)]
pub struct Finding {
    pub flaw: Flaw,
    /// The path of the field, as the API server spells it.
    pub field: String,
    /// The rest of a sentence that begins with the field.
    pub problem: String,
}

impl Finding {
    fn new(flaw: Flaw, field: impl Into<String>, problem: impl Into<String>) -> Self {
        Self { flaw, field: field.into(), problem: problem.into() }
    }

    pub fn sentence(&self) -> String {
        let end = if self.problem.ends_with('?') { "" } else { "." };
        format!("{} {}{end}", self.field, self.problem)
    }
}

pub enum Verdict {
    Checked(Vec<Finding>),
    /// Only its metadata could be checked, for this reason.
    Unchecked(String, Vec<Finding>),
}

/// The schema of one kind in one API version.
struct Schema {
    validator: Validator,
    /// What `validator` was built from, in which a finding looks for the fields that are allowed.
    source: Value,
}

impl Schema {
    fn new(source: Value) -> Result<Self, String> {
        let options =
            jsonschema::options().with_draft(Draft::Draft7).with_pattern_options(PatternOptions::regex());
        let validator =
            formats::add_to(options).build(&source).map_err(|error| error.masked().to_string())?;
        Ok(Self { validator, source })
    }

    fn check(&self, object: &Value) -> Vec<Finding> {
        if self.validator.is_valid(object) { Vec::new() } else { explain::findings(self, object) }
    }
}

/// Builds each schema only once an object needs it.
pub struct Checker<'a> {
    catalog: Catalog,
    crds: Vec<&'a Value>,
    schemas: HashMap<String, Result<Rc<Schema>, String>>,
}

impl<'a> Checker<'a> {
    /// Of several CRDs for one kind, the last counts. Objects that are no CRDs are ignored.
    pub fn new(version: Version, crds: impl IntoIterator<Item = &'a Value>) -> Self {
        let crds = crds.into_iter().filter(|object| object.is_crd()).collect();
        Self { catalog: Catalog::of(version), crds, schemas: HashMap::new() }
    }

    /// Judges an object as if it were about to be created.
    pub fn check(&mut self, object: &Value) -> Verdict {
        let mut object = object.clone();
        normalize::drop_bookkeeping(&mut object);
        normalize::settle_nulls(&mut object);
        let defines_it = |crd: &&&Value| custom::defines(crd, &object);
        match self.crds.iter().rfind(defines_it).copied() {
            Some(crd) => self.check_custom(object, crd),
            None if identity::is_built_in(object.group()) => self.check_built_in(object),
            None => {
                let of_group = self.crds.iter().filter(|crd| crd.text("/spec/group") == object.group());
                let hint = did_you_mean(object.kind(), of_group.map(|crd| crd.text("/spec/names/kind")))
                    + &did_you_mean(object.api_version(), self.catalog.api_versions_of(object.kind()));
                let why = format!("no CRD for {} in {} is known.{hint}", object.kind(), object.api_version());
                Verdict::Unchecked(why, self.check_metadata(&object, false))
            }
        }
    }

    fn check_built_in(&mut self, mut object: Value) -> Verdict {
        let kind = match self.catalog.find(&object) {
            Ok(kind) => kind.clone(),
            Err(finding) => return Verdict::Checked(vec![finding]),
        };
        object::set(&mut object, &["apiVersion"], kind.api_version);
        object::set(&mut object, &["kind"], kind.kind);
        misplaced_keys::drop(&mut object, |_| true);
        let mut findings = match self.built_in_schema(&kind.type_name) {
            Ok(schema) => schema.check(&object),
            Err(why) => return Verdict::Unchecked(why, Vec::new()),
        };
        findings.extend(rules::of_metadata(&object, false));
        findings.extend(rules::of_built_in(&object));
        let version = self.catalog.version;
        findings.retain(|finding| rules::is_enforced(finding, &object, version));
        Verdict::Checked(findings)
    }

    fn check_custom(&mut self, mut object: Value, crd: &Value) -> Verdict {
        let served = match custom::served_version(crd, &object) {
            Ok(served) => served,
            Err(finding) => return Verdict::Checked(vec![finding]),
        };
        let mut findings = self.check_metadata(&object, true);
        custom::prepare(&mut object, served);
        let key = format!("{} {}", crd.name(), object.api_version());
        match self.schema(key, |_| custom::json_schema(served)) {
            Ok(schema) => findings.extend(schema.check(&object)),
            Err(why) => return Verdict::Unchecked(format!("its CRD cannot be used: {why}."), findings),
        }
        Verdict::Checked(findings)
    }

    /// For a custom resource, whose CRD does not describe its metadata.
    fn check_metadata(&mut self, object: &Value, is_from_crd: bool) -> Vec<Finding> {
        let schema = self.built_in_schema(catalog::METADATA).ok().filter(|_| object["metadata"].is_object());
        let mut metadata = object["metadata"].clone();
        for repeated in ["apiVersion", "kind"] {
            if metadata[repeated] == object[repeated] {
                object::remove(&mut metadata, "", repeated);
            }
        }
        let findings = schema.iter().flat_map(|schema| schema.check(&metadata));
        let placed =
            findings.map(|finding| Finding { field: format!("metadata.{}", finding.field), ..finding });
        placed.chain(rules::of_metadata(object, is_from_crd)).collect()
    }

    fn built_in_schema(&mut self, type_name: &str) -> Result<Rc<Schema>, String> {
        self.schema(type_name.into(), |catalog| catalog.json_schema(type_name))
    }

    fn schema(&mut self, key: String, source: impl FnOnce(&Catalog) -> Value) -> Result<Rc<Schema>, String> {
        self.schemas.entry(key).or_insert_with(|| Schema::new(source(&self.catalog)).map(Rc::new)).clone()
    }
}
