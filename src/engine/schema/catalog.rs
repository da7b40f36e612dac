//! The kinds and types of each version of Kubernetes, as `make schemas` has recorded them from real API servers.

use std::collections::HashMap;
use std::fmt;
use std::ops::RangeInclusive;

use anyhow::{Context, Result, bail};
use base::suggest::did_you_mean;
use cluster::object::Object;
use serde::Deserialize;
use serde_json::{Map, Value, json};

use super::{Finding, Flaw};

/// tests/schemas/generate.py describes the format. A line is parsed only if an object needs it.
const RECORDED: &str = include_str!("kubernetes.txt");
const MINORS: RangeInclusive<u32> = 29..=34;
const REFERENCE: &str = "#/definitions/";
pub const METADATA: &str = "meta.v1.ObjectMeta";

/// A minor version of Kubernetes 1.
#[derive(Clone, Copy, Debug, PartialEq, PartialOrd)]
pub struct Version(pub u32);

impl Version {
    pub const OLDEST: Self = Self(*MINORS.start());
    pub const NEWEST: Self = Self(*MINORS.end());

    /// Reads forms such as `1.31`, `v1.31.4` and `1.31.4-gke.100`.
    pub fn parse(text: &str) -> Option<Self> {
        let minor = text.trim().trim_start_matches('v').strip_prefix("1.")?;
        minor.split(['.', '-', '+']).next()?.parse().ok().map(Self)
    }

    /// The version that the option `validate.version` asks for.
    pub fn chosen(option: Option<&str>) -> Result<Self> {
        let Some(text) = option.filter(|text| !text.is_empty()) else { return Ok(Self::NEWEST) };
        let version = Self::parse(text).with_context(|| {
            format!("'{text}' is not a version of Kubernetes. Write one such as '{}'.", Self::NEWEST)
        })?;
        if !MINORS.contains(&version.0) {
            bail!(
                "There are no schemas for Kubernetes {version}. Choose a version from {} to {}.",
                Self::OLDEST,
                Self::NEWEST
            );
        }
        Ok(version)
    }
}

impl fmt::Display for Version {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "1.{}", self.0)
    }
}

#[derive(Clone, Deserialize)]
pub struct Kind {
    pub api_version: String,
    pub kind: String,
    /// The plural and the short names.
    names: Vec<String>,
    #[serde(rename = "type")]
    pub type_name: String,
}

impl Kind {
    fn is_called(&self, name: &str) -> bool {
        self.kind.eq_ignore_ascii_case(name)
            || self.names.iter().any(|known| known.eq_ignore_ascii_case(name))
    }

    fn is_stable(&self) -> bool {
        !self.api_version.contains("alpha") && !self.api_version.contains("beta")
    }
}

pub struct Catalog {
    pub version: Version,
    kinds: Vec<Kind>,
    types: HashMap<&'static str, &'static str>,
}

impl Catalog {
    pub fn of(version: Version) -> Self {
        let holds = |line: &'static str| {
            let [name, first, last, json] = Vec::from_iter(line.splitn(4, ' '))[..] else { return None };
            (first.parse().ok()?..=last.parse().ok()?).contains(&version.0).then_some((name, json))
        };
        let (kinds, types): (Vec<_>, Vec<_>) =
            RECORDED.lines().filter_map(holds).partition(|(name, _)| *name == "kind");
        let kinds = kinds.into_iter().filter_map(|(_, json)| serde_json::from_str(json).ok()).collect();
        Self { version, kinds, types: types.into_iter().collect() }
    }

    /// Finds an object's kind as a deploy does: by any of its names and, without `apiVersion`, in any group's `v1`.
    pub fn find(&self, object: &Value) -> Result<&Kind, Finding> {
        let (name, api_version, version) = (object.kind(), object.api_version(), self.version);
        let namesakes: Vec<&Kind> = self.kinds.iter().filter(|kind| kind.is_called(name)).collect();
        let in_version = |wanted: &str| namesakes.iter().find(|kind| kind.api_version == wanted);
        let found = match api_version {
            "" => in_version("v1").or(namesakes.iter().find(|kind| kind.api_version.ends_with("/v1"))),
            _ => in_version(api_version),
        };
        if let Some(kind) = found {
            return Ok(kind);
        }
        Err(match namesakes.iter().max_by_key(|kind| (kind.is_stable(), &kind.api_version)) {
            Some(Kind { api_version: better, kind, .. }) => {
                let problem =
                    format!("is {api_version}, where Kubernetes {version} has no {kind}. Use {better}");
                Finding::new(Flaw::UnknownKind, "apiVersion", problem)
            }
            None => {
                let hint = did_you_mean(name, self.kinds.iter().map(|kind| &*kind.kind));
                let problem = format!("is {name}, which Kubernetes {version} does not have.{hint}");
                Finding::new(Flaw::UnknownKind, "kind", problem.trim_end_matches('.'))
            }
        })
    }

    pub fn api_versions_of(&self, kind: &str) -> impl Iterator<Item = &str> {
        self.kinds.iter().filter(move |known| known.kind == kind).map(|known| &*known.api_version)
    }

    /// What a cluster serves by default, as a chart's `.Capabilities.APIVersions` spells it.
    pub fn stable_apis(&self) -> Vec<String> {
        let stable = self.kinds.iter().filter(|kind| kind.is_stable());
        stable
            .flat_map(|kind| [kind.api_version.clone(), format!("{}/{}", kind.api_version, kind.kind)])
            .collect()
    }

    /// The schema of a type, with the definitions of all types inside of it.
    pub fn json_schema(&self, type_name: &str) -> Value {
        let (mut definitions, mut wanted) = (Map::new(), vec![type_name]);
        while let Some(name) = wanted.pop() {
            let Some(json) = self.types.get(name).filter(|_| !definitions.contains_key(name)) else {
                continue;
            };
            definitions.insert(name.into(), serde_json::from_str(json).unwrap_or_default());
            wanted.extend(json.split(REFERENCE).skip(1).filter_map(|rest| rest.split('"').next()));
        }
        json!({"allOf": [{"$ref": format!("{REFERENCE}{type_name}")}], "definitions": definitions})
    }

    #[cfg(test)]
    pub fn kinds(&self) -> &[Kind] {
        &self.kinds
    }
}
