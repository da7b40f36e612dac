# Copyright: the k8s_template contributors
# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)
"""Chooses the OpenSSL for a build on the controller. Compiling the bundled one would be two fifths of that build.

Either is linked statically, since the binary gets copied to other hosts.
"""

from __future__ import annotations

import os
import subprocess
from pathlib import Path

# Some systems' OpenSSL needs the last two.
LIBRARIES = ("ssl", "crypto", "z", "zstd")
PROBE = """
#include <openssl/ssl.h>
int main(void) {
    int is_usable = OPENSSL_VERSION_MAJOR >= 3 && OpenSSL_version_num() == OPENSSL_VERSION_NUMBER;
    return !(is_usable && SSL_CTX_new(TLS_client_method()));
}
"""


def of_the_system(scratch: Path) -> dict[str, str]:
    """The variables that make the crate openssl-sys take the system's. None unless a program works with that."""
    if "OPENSSL_NO_VENDOR" in os.environ:
        return {}
    try:
        # For one that it cannot find, the compiler prints only the name.
        folder = (scratch / _run("cc", "-print-file-name=libssl.a").strip()).resolve().parent
        archives = {name: folder / f"lib{name}.a" for name in LIBRARIES if (folder / f"lib{name}.a").is_file()}
        (scratch / "probe.c").write_text(PROBE)
        _run("cc", "-o", scratch / "probe", scratch / "probe.c", *archives.values(), "-ldl", "-pthread")
        _run(scratch / "probe")
    except (OSError, subprocess.CalledProcessError):
        return {}
    return {
        "OPENSSL_NO_VENDOR": "1",
        "OPENSSL_STATIC": "1",
        "OPENSSL_LIBS": ":".join(archives),
        "OPENSSL_LIB_DIR": str(folder),
        "OPENSSL_INCLUDE_DIR": "/usr/include",
    }


def _run(*command: str | Path) -> str:
    return subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True, text=True, check=True).stdout
