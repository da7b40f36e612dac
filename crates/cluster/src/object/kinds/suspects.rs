//! Finds the fields that may name a ConfigMap or Secret, although Kubernetes does not define them as references.

use std::collections::HashMap;

use serde_json::Value;

use crate::object::{Id, Object, identity};

/// A text that may be the name of a ConfigMap or Secret.
pub struct Suspect {
    name: String,
    /// `None` if it may be either.
    kind: Option<&'static str>,
    /// `None` if it may be in any.
    namespace: Option<String>,
}

#[derive(Default)]
pub struct Suspects(HashMap<String, Vec<Suspect>>);

impl FromIterator<Suspect> for Suspects {
    fn from_iter<I: IntoIterator<Item = Suspect>>(all: I) -> Self {
        let mut suspects = Self::default();
        all.into_iter().for_each(|suspect| suspects.0.entry(suspect.name.clone()).or_default().push(suspect));
        suspects
    }
}

impl Suspects {
    /// Whether one of them may name this ConfigMap or Secret.
    pub fn name(&self, id: &Id) -> bool {
        let fits = |suspect: &Suspect| {
            suspect.kind.is_none_or(|kind| kind == id.kind)
                && suspect.namespace.as_ref().is_none_or(|namespace| *namespace == id.namespace)
        };
        self.0.get(&id.name).is_some_and(|suspects| suspects.iter().any(fits))
    }
}

/// In a built-in kind, a text counts if a key or flag around it speaks of a ConfigMap or Secret. Only its controller knows
/// what a custom resource's fields mean, so there any text outside of labels and selectors counts too.
pub fn in_object(object: &Value, namespace: &str) -> Vec<Suspect> {
    let mut search =
        Search { namespace, is_custom: !identity::is_built_in(object.group()), found: Vec::new() };
    if !matches!(object.kind(), "ConfigMap" | "Secret" | "CustomResourceDefinition") {
        search.below(&object["metadata"]["annotations"], None, false);
        let fields = object.as_object().into_iter().flatten();
        for (key, value) in
            fields.filter(|(key, _)| !["apiVersion", "kind", "metadata"].contains(&key.as_str()))
        {
            search.below(value, kind_in(key), search.is_custom);
        }
    }
    search.found
}

fn kind_in(word: &str) -> Option<&'static str> {
    let word = word.to_lowercase().replace(['-', '_'], "");
    let hints = [
        ("configmap", "ConfigMap"),
        ("secret", "Secret"),
        ("credential", "Secret"),
        ("certificate", "Secret"),
    ];
    hints.into_iter().find(|(hint, _)| word.contains(hint)).map(|(_, kind)| kind)
}

struct Search<'a> {
    namespace: &'a str,
    is_custom: bool,
    found: Vec<Suspect>,
}

impl Search<'_> {
    fn below(&mut self, value: &Value, kind: Option<&'static str>, needs_no_hint: bool) {
        match value {
            Value::String(text) => {
                let (flag, text) =
                    text.split_once('=').filter(|_| text.starts_with('-')).unwrap_or(("", text));
                let kind = kind_in(flag).or(kind);
                let (given, name) =
                    text.split_once('/').map_or((None, text), |(given, name)| (Some(given), name));
                // A custom resource may give the namespace in another field, and a flag may give it by a variable.
                let own =
                    Some(self.namespace).filter(|own| !(own.is_empty() || self.is_custom && kind.is_some()));
                let namespace = given.filter(|given| !given.starts_with('$')).or(own).map(str::to_owned);
                if kind.is_some() || needs_no_hint {
                    self.found.push(Suspect { name: name.to_owned(), kind, namespace });
                }
            }
            Value::Array(items) => items.iter().for_each(|item| self.below(item, kind, needs_no_hint)),
            Value::Object(map) => {
                let of_name = kind_in(value.kind()).or(kind);
                let of_variable = kind_in(value.text("/name"));
                for (key, child) in map.iter().filter(|(key, _)| *key != "key") {
                    let around = match key.as_str() {
                        "name" => of_name,
                        "value" => of_variable,
                        _ => None,
                    };
                    let is_about_pods =
                        ["abels", "elector", "ontainers", "olumes"].iter().any(|end| key.ends_with(end));
                    self.below(child, kind_in(key).or(around), needs_no_hint && !is_about_pods);
                }
            }
            _ => {}
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::testing::yaml;

    #[test]
    fn a_text_is_suspected_by_the_words_around_it_or_in_a_custom_resource() {
        let secret =
            Id { group: String::new(), kind: "Secret".into(), namespace: "n".into(), name: "db".into() };
        for (api_version, spec, is_named) in [
            ("x.io/v1", "{secretRef: {name: db}}", true),
            ("x.io/v1", "{login: db}", true),
            ("x.io/v1", "{from: {kind: Secret, name: db}}", true),
            ("x.io/v1", "{from: {kind: ConfigMap, name: db}}", false),
            ("x.io/v1", "{selector: {matchLabels: {app: db}}}", false),
            ("apps/v1", "{args: [--tls-secret=$(NS)/db]}", true),
            ("apps/v1", "{args: [--tls-secret=other/db]}", false),
            ("apps/v1", "{env: [{name: SECRET_NAME, value: db}]}", true),
            ("apps/v1", "{serviceName: db}", false),
        ] {
            let object = yaml(&format!(
                "{{apiVersion: {api_version}, kind: X, metadata: {{name: db}}, spec: {spec}}}"
            ));
            assert_eq!(Suspects::from_iter(in_object(&object, "n")).name(&secret), is_named, "{spec}");
        }
    }
}
