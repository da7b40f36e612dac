# Copyright: the k8s_template contributors
# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)
"""Finds the binary for a platform. If the collection was installed without one, builds it once with cargo."""

from __future__ import annotations

import fcntl
import hashlib
import os
import platform
import re
import shutil
import subprocess
import tempfile
from pathlib import Path

from ansible.errors import AnsibleActionFail
from ansible.utils.display import Display

PROTOCOL = 9
NAME = "k8s-template"
ROOT = Path(__file__).resolve().parents[3]
# Glob patterns for the files that the binary is built from.
SOURCES = "Cargo.* src/**/*.* crates/**/*.* plugins/modules/*.py plugins/lookup/*.py plugins/doc_fragments/*.py"
ADVICE = (
    "Install the collection from a release tarball, which holds binaries for Linux; or build "
    f"{NAME} of the same version with cargo, and put it on the PATH or name it in K8S_TEMPLATE_BINARY."
)


def platform_name(system: str, machine: str) -> str:
    machine = {"arm64": "aarch64", "amd64": "x86_64"}.get(machine.lower(), machine.lower())
    return f"{system.lower()}-{machine}"


CONTROLLER = platform_name(platform.system(), platform.machine())


def ended_early(status: int, complaint: str) -> AnsibleActionFail:
    how = f"signal {-status}" if status < 0 else f"exit status {status}"
    return AnsibleActionFail(f"{NAME} ended without a result ({how}). {complaint.strip()[-500:]}".strip())


def for_platform(name: str) -> Path:
    if name == CONTROLLER:
        return for_controller()
    if not _bundled(name).is_file():
        raise AnsibleActionFail(
            f"The collection has no {NAME} binary for this host's platform, {name}. Run the task with "
            f"delegate_to: localhost, or build the binary for that platform and put it at {_bundled(name)}."
        )
    return _bundled(name)


def for_controller() -> Path:
    if named := os.environ.get("K8S_TEMPLATE_BINARY"):
        if not os.path.isfile(named):
            raise AnsibleActionFail(f"K8S_TEMPLATE_BINARY names {named}, which is not a file.")
        return Path(named).absolute()
    if _bundled(CONTROLLER).is_file():
        return _bundled(CONTROLLER)
    if (found := shutil.which(NAME)) and _has_our_version(found):
        return Path(found).absolute()
    built = _place_of_build()
    if not os.path.isfile(built):
        _build_once(built)
    return built


def _bundled(name: str) -> Path:
    return ROOT / "libexec" / name / NAME


def _has_our_version(path: str) -> bool:
    version = re.findall(r'^version = "(.+)"', (ROOT / "Cargo.toml").read_text(), re.MULTILINE)[0]
    said = subprocess.run([path, "protocol"], capture_output=True, text=True, check=False).stdout
    return said.split() == [str(PROTOCOL), version]


def _place_of_build() -> Path:
    # Two commits can have the same version number, so the cached binary is named after a digest of the sources.
    sources = [path for pattern in SOURCES.split() for path in sorted(ROOT.glob(pattern))]
    digest = hashlib.sha256(b"".join(source.read_bytes() for source in sources)).hexdigest()[:16]
    cache = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "k8s_template"
    return cache / f"{NAME}-{CONTROLLER}-{digest}"


def _build_once(built: Path) -> None:
    cache = built.parent
    cargo = shutil.which("cargo") or shutil.which("cargo", path=Path.home() / ".cargo/bin")
    if not cargo:
        raise AnsibleActionFail(f"There is no {NAME} binary, and no cargo to build one. {ADVICE}")
    try:
        cache.mkdir(parents=True, exist_ok=True)
        with (cache / "build.lock").open("w") as lock:
            # One fork builds. The others wait here, and then find the binary.
            fcntl.flock(lock, fcntl.LOCK_EX)
            if not built.is_file():
                _build(cargo, built)
    except OSError as error:
        raise AnsibleActionFail(f"{NAME} cannot be built in {cache}: {error}. {ADVICE}") from error


def _build(cargo: str, built: Path) -> None:
    Display().display(
        f"Building {NAME} with cargo, once, into {built.parent}, as this install of the collection has no binary. "
        "That takes several minutes. A release tarball needs no build.",
        stderr=True,
    )
    # .cargo/config.toml normally sets this variable, but an installed collection does not include that file.
    environment = {**os.environ, "OPENSSL_SRC_PERL": str(ROOT / "collection/configure-openssl")}
    with tempfile.TemporaryDirectory(dir=built.parent) as target:
        command = [cargo, "build", "--release", "--locked", "--target-dir", target]
        done = subprocess.run(command, cwd=ROOT, env=environment, capture_output=True, text=True, check=False)
        if done.returncode:
            raise AnsibleActionFail(f"Building {NAME} failed. {ADVICE} cargo said:\n{done.stderr[-2000:]}")
        Path(target, "release", NAME).replace(built)
