"""What a diff shows, as text and as a comment for a pull request."""

from harness import manifests as m
from harness import tools
from harness.control_plane import MARKER
from harness.snapshots import assert_snapshot

SET = ["app.yaml", "--applyset=app", "--prune", "--recreate", "--append-hash"]


def crd(k8s, versions, **properties):
    spec = {"type": "object", "properties": {name: {"type": kind} for name, kind in properties.items()}}
    return m.crd(k8s.group, {"properties": {"spec": spec}}, versions)


def release(port, password):
    config = m.config_map(data={"nginx.conf": "".join(f"line {n}; \n" for n in range(9)) + f"\tlisten {port};\n"})
    web = m.deployment(envFrom=[{"configMapRef": {"name": "config"}}])
    return [config, web, m.resource("v1", "ServiceAccount", "web", labels={"port": str(port)}), password]


def upgrade(k8s):
    kept = m.ruled(m.resource("v1", "ServiceAccount", "kept"), keep="true")
    old = [crd(k8s, ["v1", "v1beta1"], size="string", colour="string"), m.resource("v1", "ServiceAccount", "old"), kept]
    k8s.write([*release(80, m.secret(stringData={"a": MARKER})), *old])
    k8s.run("apply", *SET)
    k8s.write([*release(81, m.secret(stringData={"a": MARKER})), crd(k8s, ["v1"], size="integer", shape="string")])


def test_an_upgrade_reads_well(k8s):
    def shown(*flags):
        text = k8s.run("diff", *SET, *flags, status=1)
        # That server's Deployment has one more line above the change.
        return text.replace("@@ -26,7 +26,7 @@", "@@ -25,7 +25,7 @@") if tools.KUBERNETES == "1.29" else text

    upgrade(k8s)
    assert_snapshot("upgrade.diff", shown(), k8s)
    assert_snapshot("upgrade.md", shown("-o", "markdown"), k8s)
    whole = k8s.run("diff", *SET, "-v", status=1)
    assert "folded" not in whole and "+              shape:" in whole


def test_a_new_crd_is_one_line_and_the_result_keeps_its_shape(k8s):
    (diff,) = k8s.check([crd(k8s, ["v1"], size="string")])["diff"]
    assert diff["before"] == diff["after"] == "" and diff["after_header"].startswith("CustomResourceDefinition")
    assert diff["prepared"].count("\n") == 1 and "v1 (stored); folded: -v" in diff["prepared"]


def test_hashed_config_is_compared_with_its_predecessor_also_without_a_set(k8s):
    k8s.apply(release(80, m.secret()), append_hash=True)
    result = k8s.check(release(81, m.secret()), append_hash=True)
    assert "listen 80" in result["diff"][0]["before"] and "listen 81" in result["diff"][0]["after"]
    assert [resource["restarts"] for resource in result["resources"]] == [False, True, False, False]


def test_check_mode_speaks_of_what_would_happen(k8s):
    k8s.apply([m.config_map()])
    k8s.edit("configmaps", "config", {"data": {"a": "2"}})
    assert "would take back data.a" in k8s.check([m.config_map()])["warnings"][0]
    assert "took back data.a" in k8s.apply([m.config_map()])["warnings"][0]


def test_a_comment_fits_github_and_its_text_stays_text(k8s):
    hostile = "```\n</details>\n@everyone\n"
    k8s.write([m.config_map(f"c{n}", {"a": hostile + "a long line\n" * 5000}) for n in range(60)])
    comment = k8s.run("diff", "app.yaml", "-o", "markdown", status=1)
    assert len(comment.encode()) < 65536 and "more diffs do not fit" in comment and "60 to create" in comment
    outside = "".join(comment.split("\n````")[::2])
    assert "@everyone" in comment and "@everyone" not in outside
