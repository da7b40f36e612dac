"""The role manifests plans its applications as one."""

import json

import pytest

from harness import manifests as m
from harness.playbooks import write_files

TEMPLATE = """
apiVersion: v1
kind: ConfigMap
metadata: {name: {{ me }}}
data: {release: "{{ release }}"}
{% if owner == me %}
---
{apiVersion: v1, kind: Service, metadata: {name: gateway}, spec: {ports: [{port: 80}]} }
{% endif %}
"""


class Site:
    def __init__(self, k8s, ansible):
        self.k8s, self.ansible = k8s, ansible
        k8s.write(TEMPLATE, "templates/app.j2")
        self.apps = [
            {"name": it, "namespace": k8s.name, "templates": "app.j2", "vars": {"me": it}} for it in ("cart", "pay")
        ]

    def run(self, *flags, status=0, env=None, **variables):
        variables = {"manifests_apps": self.apps, "manifests_prune": True, "release": 1, "owner": "cart", **variables}
        # Other tests deploy their lists to this cluster too, from a host of the same name.
        variables.setdefault("manifests_scope", self.k8s.name)
        write_files(self.k8s.folder, {"v.json": json.dumps(variables)})
        tasks = [
            {"include_role": {"name": "k8s_template.core.manifests"}},
            {"debug": {"var": "manifests_digests"}, "when": "ansible_check_mode"},
        ]
        playbook = self.ansible.write(tasks, ignore_errors=False)
        run = self.ansible.finish(self.ansible.start(playbook, "-e@v.json", *flags, env=env))
        assert run.status == status, run.output
        return run

    def approval(self, by, **variables):
        """What a later run needs in order to be approved."""
        if by == "digests":
            return {"manifests_approve": self.run("--check", **variables).results[-1]["manifests_digests"]}
        env = {"ANSIBLE_CALLBACKS_ENABLED": "k8s_template.core.plan", "K8S_TEMPLATE_PLAN_DIR": "out"}
        self.run("--check", env=env, **variables)
        return {"env": {"K8S_TEMPLATE_APPROVED_PLAN": "out/plan.json"}}


@pytest.fixture
def site(k8s, ansible):
    return Site(k8s, ansible)


@pytest.mark.parametrize(
    ("by", "first", "then"), [("digests", "cart", "pay"), ("plan", "pay", "cart"), (None, "cart", "pay")]
)
def test_an_object_that_moves_is_never_deleted(k8s, site, by, first, then):
    site.run(owner=first)
    uid = k8s.uid("services", "gateway")
    assert "pruned" not in site.run("--check", owner=then).stdout
    site.run(owner=then, **(site.approval(by, owner=then) if by else {}))
    assert k8s.uid("services", "gateway") == uid and "changed=0" in site.run(owner=then).stdout
    site.run(owner="nobody", **(site.approval(by, owner="nobody") if by else {}))
    assert k8s.names("services") == []


@pytest.mark.smoke
@pytest.mark.parametrize("by", ["digests", "plan"])
def test_a_stale_approval_stops_the_role_before_its_first_write(k8s, site, by):
    site.run()
    approval = site.approval(by, release=2)
    k8s.edit("configmaps", "pay", {"data": {"release": "hotfix"}})
    assert "  configured" not in site.run(status=2, release=2, **approval).stdout
    assert k8s.get("configmaps", "cart")["data"] == {"release": "1"}


def test_a_first_install_is_approved_and_shows_each_write_once(k8s, site):
    k8s.write([m.crd(k8s.group)], "templates/crd.j2")
    k8s.write([m.widget(k8s.group), m.config_map("shared")], "templates/widget.j2")
    site.apps[0]["templates"], site.apps[1]["templates"] = ["app.j2", "crd.j2"], "widget.j2"
    site.apps = [{**app, "namespace": k8s.other, "create_namespace": True, "wait": False} for app in site.apps]
    run = site.run(**site.approval("digests"))
    assert run.stdout.count("  created") == 6 and "[WARNING]" not in run.output


def test_nothing_is_pruned_unless_all_are_applied(k8s, site):
    site.run()
    site.apps[1]["templates"] = "missing.j2"
    site.run(status=2, owner="nobody")
    site.run(status=2, owner="nobody", manifests_only="cart")
    site.run(release=2, manifests_only="cart")
    assert k8s.names("services") == ["gateway"]
    site.apps[1]["templates"] = "app.j2"
    site.run(owner="nobody", manifests_only="cart")
    assert k8s.names("services") == []


def test_manifests_only_picks_applications_and_spares_what_moves_to_another(k8s, site):
    site.run()
    site.run(release=2, owner="pay", manifests_only=["cart"])
    assert [it["data"]["release"] for it in k8s.list("configmaps")] == ["2", "1"] and k8s.names("services") == [
        "gateway"
    ]
    assert "carts" in site.run(status=2, manifests_only=["carts"]).results[-1]["msg"]


def test_a_set_that_has_left_the_list_gives_a_warning(k8s, site):
    k8s.apply([m.config_map()], apply_set="not-of-the-role")
    warning = "The role has deployed the set"
    assert warning not in site.run().output + site.run(manifests_only=["cart"]).output
    said = " ".join(site.run(manifests_apps=site.apps[:1]).stderr.split())
    assert said.count(warning) == 1 and "{name: pay," in said and "pay" in k8s.names("configmaps")
    assert warning not in site.run(manifests_apps=[], manifests_scope="another list").output
    removal = {"name": "pay", "namespace": k8s.name, "state": "absent"}
    assert warning not in site.run(manifests_apps=[removal, site.apps[0]]).output
    assert k8s.names("configmaps") == ["cart", "config"]


def test_an_application_that_is_removed_spares_what_another_has_just_created(k8s, site):
    site.apps = [{**site.apps[1], "name": "old", "state": "absent"}, site.apps[1]]
    site.run(manifests_prune=False)
    assert k8s.names("configmaps") == ["pay"]


def test_digests_cover_what_an_application_adds_to_an_earlier_ones_object(k8s, site):
    k8s.write([m.config_map("cart", {"extra": "{{ extra }}"})], "templates/extra.j2")
    site.apps[1] |= {"templates": "extra.j2", "options": {"state": "patched"}}
    approval = site.approval("digests", extra="a", manifests_prune=False)
    site.run(status=2, extra="b", manifests_prune=False, **approval)
    assert k8s.names("configmaps") == []
    site.run(extra="a", manifests_prune=False, **approval)
    assert k8s.get("configmaps", "cart")["data"] == {"release": "1", "extra": "a"}
