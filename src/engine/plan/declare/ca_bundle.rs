//! Keeps a `caBundle` that a CA injector has filled in, in objects of any kind.

use base64::prelude::{BASE64_STANDARD, Engine};
use cluster::object;
use cluster::object::Object;
use cluster::object::ownership::fields;
use cluster::object::ownership::walk::{Place, holds_any, owns_whole_around};
use serde_json::Value;

use super::Current;
use crate::engine::plan::Declaration;

fn is_bundle(key: &str, value: &Value) -> bool {
    key == "caBundle" && !value.text("").is_empty()
}

fn decoded(value: &Value) -> String {
    let bytes = BASE64_STANDARD.decode(value.text("").split_whitespace().collect::<String>());
    bytes.map_or_else(|_| value.text("").to_owned(), |bytes| String::from_utf8_lossy(&bytes).into_owned())
}

fn is_certificate(value: &Value) -> bool {
    decoded(value).contains("-----BEGIN ")
}

pub fn leave(declaration: &mut Declaration, current: &Current) {
    // The user chooses the keys of a ConfigMap or Secret, so `caBundle` has no special meaning there.
    let is_config = current.object.is("", "ConfigMap") || current.object.is("", "Secret");
    if is_config || !holds_any(current.object, &is_bundle) {
        return;
    }
    let asks_for_injection = |object: &Value| {
        let mut annotations = object["metadata"]["annotations"].as_object().into_iter().flatten();
        annotations.any(|(key, _)| key.contains("inject"))
    };
    let is_awaited = asks_for_injection(current.object) || asks_for_injection(&declaration.object);
    let owners = current.owners();
    for Place { path, value: live, .. } in Place::top(current.object, current.managers()).search(&is_bundle) {
        let is_injected = owners.controller_of(&path).is_some();
        let stays = match fields::value_at(&declaration.object, &path) {
            Some(declared) if decoded(declared).trim().is_empty() && declared != live => true,
            Some(declared) => !is_certificate(declared) && (is_certificate(live) || is_injected),
            // An apply leaves another manager's field alone, unless the field is inside an atomic list.
            None => {
                let is_in_a_whole = current.managers().iter().any(|entry| owns_whole_around(entry, &path));
                let has_a_place = fields::value_at(&declaration.object, &path[..path.len() - 1]).is_some();
                has_a_place && (is_injected || is_awaited && (is_in_a_whole || owners.is_ours(&path)))
            }
        };
        if stays {
            declaration.leave(
                current,
                &path,
                "the template has no certificate in it, so an injector fills it in",
            );
        }
    }
}

/// Removes a blank `caBundle` from a new CRD. Since Kubernetes 1.31, a CRD whose bundle is not a certificate is not
/// served: https://github.com/kubernetes/kubernetes/pull/124061
pub fn before_creation(declaration: &mut Declaration) {
    let place = "/spec/conversion/webhook/clientConfig";
    let bundle = declaration.object.pointer(place).and_then(|config| config.get("caBundle"));
    if declaration.object.is_crd() && bundle.is_some_and(|bundle| decoded(bundle).trim().is_empty()) {
        object::remove(declaration.edit(), place, "caBundle");
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::engine::plan::declare::adapted;
    use crate::testing::{live, yaml};

    #[test]
    fn only_a_real_certificate_replaces_an_injected_one() {
        let hooks = |bundle: &str| {
            let bundle = bundle.replace("OLD", "'-----BEGIN old'").replace("NEW", "'-----BEGIN new'");
            format!("{{l: [{{name: a, {bundle}}}]}}")
        };
        let (injector, whole) = ("injector Update l[a].caBundle", "injector Update l");
        for (declared, stored, manager, expected) in [
            ("caBundle: ''", "caBundle: OLD", injector, ""),
            ("caBundle: Cg==", "caBundle: OLD", injector, ""),
            ("caBundle: cGxhY2Vob2xkZXI=", "caBundle: eA==", injector, ""),
            ("caBundle: NEW", "caBundle: OLD", injector, "caBundle: NEW"),
            ("caBundle: ''", "caBundle: OLD", "us Apply l[a].caBundle", "caBundle: OLD"),
            ("caBundle: eQ==", "caBundle: eA==", "us Apply l[a].caBundle", "caBundle: eQ=="),
            ("", "caBundle: OLD", "us Apply l[a].caBundle", ""),
            ("caBundle: eQ==", "caBundle: eA==", "kubectl-edit Update l[a].caBundle", "caBundle: eQ=="),
            ("", "caBundle: OLD", whole, "caBundle: OLD"),
            ("", "caBundle: OLD", "us Apply l", ""),
            ("caBundle: Cg==", "", "us Apply l[a].name", "caBundle: Cg=="),
        ] {
            let declaration = adapted(&hooks(declared), &live(&hooks(stored), &[manager]), leave);
            assert_eq!(*declaration.object, yaml(&hooks(expected)), "{declared} | {stored} | {manager}");
        }
    }

    #[test]
    fn our_own_bundle_stays_until_a_new_injector_has_acted() {
        let stored = live("{spec: {caBundle: eA==}}", &["us Apply spec.caBundle"]);
        let declaration = adapted("{metadata: {annotations: {inject-ca-from: a}}, spec: {}}", &stored, leave);
        assert_eq!(declaration.object["spec"]["caBundle"], "eA==");
    }
}
