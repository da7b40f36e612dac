use super::*;
use crate::testing::{arguments, yaml};

fn documents(objects: &[&str]) -> Vec<Document> {
    crate::engine::manifest::documents(objects.iter().map(|text| yaml(text)).collect(), "a", None).unwrap()
}

fn custom(spec: &str) -> String {
    format!("{{apiVersion: x.test/v1, kind: Widget, metadata: {{name: w}}, spec: {spec}}}")
}

fn rewritten(spec: &str, options: &str) -> (Value, String) {
    let mut documents = documents(&[&custom(spec)]);
    let images = arguments(options).images.rewrite(&mut documents, &|_| true, &mut Vec::new());
    (documents[0].object["spec"].take(), Vec::from_iter(images).join(" "))
}

#[test]
fn the_scope_all_mirrors_every_form() {
    let options = "{image_scope: all, registry_mirrors: {docker.io: r.test/hub, quay.io: r.test/q}}";
    for (spec, expected, images) in [
        ("{image: nginx}", "{image: r.test/hub/library/nginx}", "r.test/hub/library/nginx"),
        ("{a: {initImage: 'a/b:1'}}", "{a: {initImage: 'r.test/hub/a/b:1'}}", "r.test/hub/a/b:1"),
        ("{package: 'quay.io/a:1'}", "{package: 'r.test/q/a:1'}", "r.test/q/a:1"),
        ("{images: {web: a/b}}", "{images: {web: r.test/hub/a/b}}", "r.test/hub/a/b"),
        (
            "{image: {repository: quay.io/a, tag: 7}}",
            "{image: {repository: r.test/q/a, tag: 7}}",
            "r.test/q/a:7",
        ),
        (
            "{x: {repository: a/b, tag: v1}}",
            "{x: {repository: r.test/hub/a/b, tag: v1}}",
            "r.test/hub/a/b:v1",
        ),
        (
            "{image: {registry: quay.io, repository: a/b, tag: v1, digest: 'sha256:ab'}}",
            "{image: {registry: r.test/q, repository: a/b, tag: v1, digest: 'sha256:ab'}}",
            "r.test/q/a/b:v1@sha256:ab",
        ),
        (
            "{repository: quay.io/a, image: b, version: v1}",
            "{repository: r.test/q/a, image: b, version: v1}",
            "r.test/q/a/b:v1",
        ),
        ("{baseImage: quay.io/a, version: v1}", "{baseImage: r.test/q/a, version: v1}", "r.test/q/a:v1"),
        ("{image: {name: quay.io/a, tag: v1}}", "{image: {name: r.test/q/a, tag: v1}}", "r.test/q/a:v1"),
        (
            "{args: [--image, 'a/b:1', 'c/d:1']}",
            "{args: [--image, 'r.test/hub/a/b:1', 'c/d:1']}",
            "r.test/hub/a/b:1",
        ),
        (
            "{env: [{name: A, value: 'quay.io/a:1'}]}",
            "{env: [{name: A, value: 'r.test/q/a:1'}]}",
            "r.test/q/a:1",
        ),
        (
            "{images: [{name: a, newName: quay.io/a, newTag: v1}]}",
            "{images: [{name: a, newName: r.test/q/a, newTag: v1}]}",
            "r.test/q/a:v1",
        ),
        ("{images: ['a=quay.io/a:1']}", "{images: ['a=r.test/q/a:1']}", "r.test/q/a:1"),
        ("{image: quay.io/a, version: v1}", "{image: r.test/q/a, version: v1}", "r.test/q/a:v1"),
        ("{image: projects/p/global/images/ubuntu, containers: [{image: '!*:latest'}]}", "", ""),
        ("{image: 'quay.io.evil.test/a:1'}", "", "quay.io.evil.test/a:1"),
        ("{image: 'https://quay.io/a.png', pullImage: always, imagePullPolicy: Never}", "", ""),
        ("{git: {repository: a/b, tag: v1}, runner: {repository: a/b}}", "", ""),
        ("{repository: 'https://quay.io/a', tag: v1}", "", ""),
    ] {
        let expected = yaml(if expected.is_empty() { spec } else { expected });
        assert_eq!(rewritten(spec, options), (expected, images.to_owned()), "{spec}");
        assert_eq!(rewritten(spec, &options.replace("all", "pods")), (yaml(spec), String::new()), "{spec}");
    }
}

#[test]
fn an_override_reaches_the_parts_of_a_split_image() {
    for (image, change, expected) in [
        ("{repository: a/b, tag: 1}", "newTag: v2", "{repository: a/b, tag: v2}"),
        ("{repository: a/b, tag: v1}", "digest: 'sha256:cd'", "{repository: a/b, tag: 'v1@sha256:cd'}"),
        (
            "{repository: a/b, tag: v1, digest: 'sha256:ab'}",
            "newTag: v2",
            "{repository: a/b, tag: v2, digest: ''}",
        ),
        ("{registry: docker.io, repository: a/b}", "newName: r.test/c", "{registry: r.test, repository: c}"),
        ("{repository: 'a/b:1'}", "newTag: v2", "{repository: 'a/b:v2'}"),
    ] {
        let options = format!("{{image_scope: all, images: [{{name: a/b, {change}}}]}}");
        assert_eq!(rewritten(&format!("{{image: {image}}}"), &options).0["image"], yaml(expected));
    }
}

#[test]
fn the_refusal_lists_every_offender_and_config_is_only_warned_of() {
    let pod = "{apiVersion: v1, kind: Pod, metadata: {name: p}, spec: {containers: \
        [{image: r.test/team/a, args: ['--x=r.test.evil.test/team/a:1']}, {image: r.test/teamster/a}]}}";
    let config = "{apiVersion: v1, kind: ConfigMap, metadata: {name: c}, data: {a: 'image: quay.io/a:1'}}";
    let mut documents = documents(&[pod, &custom("{image: {repository: nginx, tag: 1}}"), config]);
    let (policy, mut warnings) = (arguments("{allowed_registries: [r.test/team/]}").images, Vec::new());
    let message = policy.check(&mut documents, &|_| true, &mut warnings).unwrap_err().to_string();
    let offenders: Vec<&str> =
        message.lines().filter_map(|line| Some(line.strip_prefix("  ")?.split_once(", ")?.1)).collect();
    assert_eq!(
        offenders,
        [
            "spec.containers[0].args[0]: r.test.evil.test/team/a:1",
            "spec.containers[1].image: r.test/teamster/a",
            "spec.image.repository: nginx:1"
        ]
    );
    assert!(matches!(&warnings[..], [only] if only.contains("data.a mentions quay.io/a:1")));
    assert!(policy.check(&mut documents, &|object| object.kind() == "ConfigMap", &mut warnings).is_ok());
}

#[test]
fn what_the_task_passes_over_is_not_listed() {
    let (mut documents, mut warnings) = (documents(&[&custom("{containers: [{image: a}]}")]), Vec::new());
    let policy = arguments("{images: [{name: a, newTag: b}]}").images;
    assert!(policy.rewrite(&mut documents, &|_| false, &mut warnings).is_empty());
    assert_eq!(warnings.len(), 1);
}
