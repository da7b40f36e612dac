"""The tarball of `make collection`, against the tools that judge collections."""

import gzip
import re
import subprocess
import tarfile

import pytest
import tomllib
import yaml

from harness import tools
from harness.playbooks import write_files

VERSION = tomllib.loads((tools.ROOT / "Cargo.toml").read_text())["workspace"]["package"]["version"]
TARBALL = tools.ROOT / f"dist/k8s_template-core-{VERSION}.tar.gz"


@pytest.fixture
def lint(tmp_path):
    """Runs a tool of the lint environment in the installed collection."""
    environment = tools.clean_environment(tmp_path)
    environment |= {"PATH": f"{tools.venv('lint')}:{environment['PATH']}", "ANSIBLE_COLLECTIONS_PATH": str(tmp_path)}
    folder = tmp_path / "ansible_collections/k8s_template/core"

    def lint(*command, cwd=folder):
        done = subprocess.run(command, cwd=cwd, env=environment, input="", capture_output=True, text=True)
        assert done.returncode == 0, done.stdout + done.stderr
        return done.stdout + done.stderr

    lint("ansible-galaxy", "collection", "install", TARBALL, cwd=tmp_path)
    return lint


def test_one_version_serves_everything():
    assert yaml.safe_load((tools.ROOT / "galaxy.yml").read_text())["version"] == VERSION
    for file in ("collection/execution-environment.yml", "README.md", "docs/installing.md"):
        assert TARBALL.name in (tools.ROOT / file).read_text()


def test_it_has_room_for_two_binaries_and_holds_no_leftovers():
    with tarfile.open(TARBALL) as archive:
        names = archive.getnames()
        binaries = [archive.extractfile(name).read() for name in names if re.fullmatch("libexec/.*/k8s-template", name)]
    assert TARBALL.stat().st_size + (2 - len(binaries)) * len(gzip.compress(binaries[0])) < 20_000_000
    assert not [name for name in names if re.search(r"^(tests|target|dist)\b|__pycache__|(^|/)\.", name)]


def test_the_binary_needs_only_the_c_library_of_rhel_8(lint):
    headers = lint("sh", "-c", "objdump -p libexec/linux-*/k8s-template")
    assert max(map(int, re.findall(r"GLIBC_2\.(\d+)", headers))) <= 28
    assert all(re.match(r"(lib(c|m|dl|pthread)\.|ld-linux)", name) for name in re.findall(r"NEEDED\s+(\S+)", headers))


def test_galaxy_importer(lint, tmp_path):
    said = lint("python", "-m", "galaxy_importer.main", TARBALL, cwd=tmp_path)
    assert "completed successfully" in said and not re.findall("(?:ERROR|WARNING).*", said)


def test_ansible_lint(lint):
    assert "0 failure(s), 0 warning(s)" in lint("ansible-lint", "--offline", "--profile", "production", "--nocolor")


def test_antsibull_docs(lint):
    assert not lint("antsibull-docs", "lint-collection-docs", "--plugin-docs", "--skip-rstcheck", ".").strip()


def test_ansible_test_sanity(lint, tmp_path):
    # Unless this file is there, ansible-test fetches pip from Ansible's own server, not from the package index.
    get_pip = "import ensurepip; ensurepip.bootstrap()"
    write_files(tmp_path, {".ansible/test/cache/get_pip_24_2.py": get_pip})
    version = lint("python", "-c", "import sys; print(*sys.version_info[:2], sep='.')").strip()
    assert "validate-modules" in lint("ansible-test", "sanity", "--local", "--python", version)


def test_ansible_builder(lint, tmp_path):
    lint(
        "ansible-builder",
        "create",
        "-f",
        tools.ROOT / "collection/execution-environment.yml",
        "-c",
        tmp_path / "context",
    )
    assert (tmp_path / "context/_build/tarballs" / TARBALL.name).is_file()


def test_actionlint(lint):
    assert not lint(tools.conda("actionlint") / "actionlint", tools.ROOT / ".github/workflows/release.yml")


def test_every_dependency_has_a_licence_that_we_may_ship():
    subprocess.run([tools.conda("cargo-deny") / "cargo-deny", "check", "licenses"], cwd=tools.ROOT, check=True)
