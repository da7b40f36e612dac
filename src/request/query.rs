//! What `k8s_info` or the lookup asks for. Each plugin's documentation declares its options.

use anyhow::{Result, bail};
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use super::{Invocation, Waiting, drop_empty, spec};
use crate::cluster::Connection;
use crate::object::Object;

// No `Debug`: this holds credentials.
#[derive(Clone, Serialize, Deserialize)]
pub struct Query {
    #[serde(default)]
    pub kind: String,
    pub api_version: String,
    #[serde(alias = "resource_name")]
    pub name: Option<String>,
    pub namespace: Option<String>,
    #[serde(default, alias = "label_selector")]
    pub label_selectors: Vec<String>,
    #[serde(default, alias = "field_selector")]
    pub field_selectors: Vec<String>,
    #[serde(default)]
    pub hidden_fields: Vec<String>,
    pub cluster_info: Option<ClusterInfo>,
    #[serde(flatten)]
    pub waiting: Waiting,
    #[serde(flatten)]
    pub connection: Connection,
    #[serde(default)]
    pub invocation: Invocation,
    /// An unknown kind or a bad selector is an error, and not an empty answer.
    #[serde(default)]
    pub is_strict: bool,
    #[serde(default)]
    pub warnings: Vec<String>,
}

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum ClusterInfo {
    Version,
    ApiGroups,
    #[serde(other)]
    Other,
}

impl Query {
    pub fn of_module(mut arguments: Map<String, Value>, invocation: Invocation) -> Result<Self> {
        let options = &*spec::INFO;
        let warnings = spec::settle_aliases(&mut arguments, options);
        Ok(Self { warnings, ..Self::new(spec::conform(arguments, options, "")?, invocation)? })
    }

    /// kubernetes.core's lookup passes over the options that it does not know, and playbooks have some.
    pub fn of_lookup(arguments: Map<String, Value>, invocation: Invocation) -> Result<Self> {
        let options = &*spec::LOOKUP;
        let (mut known, unknown): (Map<_, _>, Map<_, _>) =
            arguments.into_iter().partition(|(name, _)| spec::declares(options, name));
        let doubled = spec::settle_aliases(&mut known, options);
        let mut arguments = spec::conform(known, options, "")?;
        let definition = arguments.shift_remove("resource_definition").unwrap_or_default();
        for (option, pointer) in [
            ("kind", "/kind"),
            ("api_version", "/apiVersion"),
            ("resource_name", "/metadata/name"),
            ("namespace", "/metadata/namespace"),
        ] {
            if !definition.text(pointer).is_empty() {
                arguments.insert(option.into(), definition.text(pointer).into());
            }
        }
        let warnings =
            unknown.keys().map(|name| format!("The lookup k8s has no option '{name}', and ignores it."));
        Ok(Self {
            is_strict: true,
            warnings: warnings.chain(doubled).collect(),
            ..Self::new(arguments, invocation)?
        })
    }

    fn new(mut arguments: Map<String, Value>, invocation: Invocation) -> Result<Self> {
        drop_empty(&mut arguments);
        let mut query = Self { invocation, ..serde_json::from_value(arguments.into())? };
        query.waiting.settle()?;
        if let Some(condition) = &mut query.waiting.wait_condition {
            condition.holds_for_any_kind = true;
        }
        query.cluster_info.take_if(|wanted| *wanted == ClusterInfo::Other);
        if query.kind.is_empty() && query.cluster_info.is_none() {
            bail!("There is nothing to look for. Set the option 'kind'.");
        }
        if query.connection.request_timeout == 0 {
            bail!("The option 'request_timeout' must be at least 1.");
        }
        if query.api_version.is_empty() {
            query.api_version = "v1".into();
        }
        Ok(query)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::testing::yaml;

    fn arguments(text: &str) -> Map<String, Value> {
        yaml(text).as_object().unwrap().clone()
    }

    #[test]
    fn a_lookups_definition_beats_its_other_options() {
        let given = "{kind: Pod, namespace: shop, label_selector: 'a in (b,c)', nmae: x, verify_ssl: no,
            resource_definition: {kind: Secret, metadata: {name: db}}}";
        let query = Query::of_lookup(arguments(given), Invocation::default()).unwrap();
        assert_eq!(
            (&*query.kind, query.name.as_deref(), query.namespace.as_deref()),
            ("Secret", Some("db"), Some("shop"))
        );
        assert_eq!(
            (query.label_selectors.join(","), query.connection.validate_certs),
            ("a in (b,c)".into(), Some(false))
        );
        assert_eq!(query.warnings, ["The lookup k8s has no option 'nmae', and ignores it."]);
    }

    #[test]
    fn the_modules_mistakes_come_with_advice() {
        for (given, advice) in [
            ("{name: a}", "'kind' is required"),
            ("{kind: ''}", "nothing to look for"),
            ("{kind: Pod, label_selector: a}", "Did you mean 'label_selectors'?"),
            ("{kind: Pod, wait_until: a, wait_condition: {type: Ready}}", "mutually exclusive"),
        ] {
            let error = Query::of_module(arguments(given), Invocation::default()).err().unwrap().to_string();
            assert!(error.contains(advice), "{error}");
        }
    }
}
