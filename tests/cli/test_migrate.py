"""The command migrate, on folders as people have them."""

import subprocess

import pytest

from harness import tools
from harness.playbooks import INFO, LOOKUP, MODULE, write_files

TASKS = "# k8s: a comment\r\n- name: Apply\r\n  k8s:   # here\r\n    template: a.j2\r\n- k8s_taint: {name: a}\r\n- k8s_info: kind=Pod"
UNTOUCHED = {
    "broken.yml": "- k8s:\n  a: [",
    "latin.yml": "- k8s: {name: \xe9}".encode("latin-1"),
    "group_vars/all": "$ANSIBLE_VAULT;1.1;AES256\n6162",
    "roles/app/files/list.yml": "- k8s: {}",
    "collections/ansible_collections/a/b/tasks.yml": "- k8s: {}",
    ".git/hook.yml": "- k8s: {}",
}


@pytest.fixture
def migrate(tmp_path):
    def migrate(*arguments):
        return subprocess.run([tools.BINARY, "migrate", *arguments], cwd=tmp_path, capture_output=True, text=True)

    return migrate


def contents(folder):
    return {str(path.relative_to(folder)): path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def test_it_shows_and_then_changes_only_the_names(tmp_path, migrate):
    project, tasks, template = tmp_path / "project", "roles/app/tasks/main.yml", "roles/app/templates/a.yml"
    write_files(project, {tasks: TASKS, template: "{% for p in q('k8s') %}", **UNTOUCHED})
    write_files(tmp_path, {"outside.yml": "- k8s: {}"})
    (project / "link.yml").symlink_to(tmp_path / "outside.yml")
    (project / "loop").symlink_to(project)
    (project / tasks).chmod(0o640)
    before, shown = contents(project), migrate("project")
    assert shown.returncode == 0 and contents(project) == before
    for line in [
        f"+  {MODULE}:   # here",
        f"project/{tasks}:3: differs: it is applied",
        f"project/{tasks}:5: stays: k8s_taint",
        "project/broken.yml: left alone: line ",
        "project/latin.yml: left alone: it is not UTF-8",
        "project/group_vars/all: left alone: it is a Vault file",
        "project/link.yml: left alone: it is a link",
        "If a play that was not read",
        "--write would change 3 names in 2 files",
    ]:
        assert line in shown.stdout
    assert migrate("project", "--write").returncode == 0
    renamed = TASKS.replace("  k8s: ", f"  {MODULE}: ").replace("k8s_info", INFO)
    assert contents(project) == before | {tasks: renamed.encode(), template: f"{{% for p in q('{LOOKUP}') %}}".encode()}
    assert (project / tasks).stat().st_mode & 0o777 == 0o640 and "Nothing to rename" in migrate("project").stdout


@pytest.mark.parametrize("path", ["plays/site.yml", "plays"])
@pytest.mark.parametrize("role", ["app", "templates"])
def test_defaults_stay_while_the_tasks_that_need_them_are_not_read(tmp_path, migrate, path, role):
    play = f"- hosts: all\n  module_defaults: {{kubernetes.core.k8s: {{context: production}}}}\n  roles: [{role}]"
    write_files(tmp_path, {"plays/site.yml": play, f"roles/{role}/tasks/main.yml": "- kubernetes.core.k8s: {}"})
    alone = migrate(path).stdout
    assert "site.yml:2: stays" in alone and "site.yml:3: not read" in alone and "Nothing to rename" in alone
    assert "2 names in 2 files" in migrate(".").stdout
    write_files(tmp_path, {"plays/site.yml": play + "]"})
    assert "Repair that file first" in migrate(".").stdout


def test_a_module_of_ones_own_and_a_missing_path(tmp_path, migrate):
    write_files(tmp_path, {"library/k8s.py": "", "tasks.yml": "- k8s: {}"})
    assert "one of your own" in migrate(".").stdout
    missing = migrate(".", "missing", "--write")
    assert missing.returncode == 1 and "missing cannot be read" in missing.stderr


def test_the_verdict_names_what_is_in_the_way(tmp_path, migrate):
    def verdict(files):
        write_files(tmp_path, files)
        return migrate(".", "--write").stdout.splitlines()[-1]

    write_files(tmp_path, {"site.yml": "- k8s_exec: {pod: a}\n- k8s_exec: {pod: b}\n- helm: {name: a, force: yes}"})
    assert [line.split() for line in migrate(".").stdout.splitlines()[-5:-3]] == [
        ["helm", "0", "1"],
        ["k8s_exec", "2", "0"],
    ]
    assert verdict({}).endswith("are still needed for: helm (1).")
    assert verdict({"site.yml": "- operator_sdk.util.k8s_status: {}"}).endswith("client can be uninstalled.")
    assert "k8s_taint (1)" in verdict({"tasks/templates/a.yml": "- k8s_taint: {}"})
    (tmp_path / "tasks/templates/a.yml").unlink()
    assert "1 of the roles" in verdict({"site.yml": "- include_role: {name: other}"})
    plugin = {
        "site.yml": "",
        "filter_plugins/a.py": "try:\n    from kubernetes import client",
        "tools/b.py": "import kubernetes",
    }
    assert verdict(plugin).endswith(
        "can be uninstalled, but Python's Kubernetes client is still needed for: own plugins (1)."
    )
    assert "connection kubectl (1)" in verdict({"inventory/hosts": "a ansible_connection=kubectl"})


def test_a_flag_settles_what_a_bare_name_means(tmp_path, migrate):
    write_files(tmp_path, {"site.yml": "- {hosts: all, collections: [community.okd], tasks: [k8s: {}]}"})
    assert "--k8s-is-kubernetes-core" in migrate(".").stdout
    assert "would change 1 name" in migrate(".", "--k8s-is-kubernetes-core").stdout


def test_a_projects_own_roles_are_read_and_a_large_tree_shows_progress(tmp_path, migrate):
    own = "collections/ansible_collections/me/infra"
    roles = ["me.infra.web", "{{ playbook_dir }}/roles/r1", "{{ item }}", "settings", "k8s_template.core.manifests"]
    files = {f"roles/r{number}/tasks/main.yml": "- k8s_info: {}" for number in range(1000)}
    files |= {
        f"{own}/galaxy.yml": "",
        f"{own}/roles/web/tasks/main.yml": "- k8s_info: {}",
        "roles/settings/defaults/main.yml": "",
    }
    write_files(tmp_path, {**files, "site.yml": f"- {{hosts: all, roles: {roles}}}"})
    done = migrate(".")
    assert "not read" not in done.stdout and "1001 names" in done.stdout and "Read 1000 of 1004 files" in done.stderr
