"""Python environments from conda-forge, for the harness and each peer, kept outside the checkout."""

from __future__ import annotations

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

USER_CACHE = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache")
CACHE = Path(os.environ.get("BENCH_CACHE") or USER_CACHE / "streaming-bench").absolute()

PACKAGES = {
    "harness": ["python=3.11", "psycopg"],
    "spark": ["pyspark=4.1.2", "python=3.11", "psycopg", "pyarrow"],
    "flink": ["apache-flink=2.1.0"],
}


def python(name: str) -> Path:
    return CACHE / name / "bin" / "python"


def stamp(name: str) -> Path:
    """Written last and holding the package list, so that a broken or outdated install is done again."""
    return CACHE / name / "bench-packages"


def installed(name: str) -> bool:
    return stamp(name).exists() and stamp(name).read_text().split() == PACKAGES[name]


def install(name: str) -> None:
    print(f"installing {' '.join(PACKAGES[name])} in {CACHE / name}", file=sys.stderr)
    CACHE.mkdir(parents=True, exist_ok=True)
    create = ["micromamba", "create", "--yes", "--quiet", "--prefix", str(CACHE / name)]
    if subprocess.run([*create, "--override-channels", "--channel", "conda-forge", *PACKAGES[name]]).returncode:
        sys.exit(f"micromamba could not install the {name} environment from conda-forge")
    stamp(name).write_text(" ".join(PACKAGES[name]))


def java_version() -> int | None:
    """The major version of the Java that the peers would start."""
    home = os.environ.get("JAVA_HOME")
    java = shutil.which("java", path=f"{home}/bin" if home else None)
    if java is None:
        return None
    found = re.search(r'version "(\d+)', subprocess.run([java, "-version"], capture_output=True, text=True).stderr)
    return int(found[1]) if found else None


def provide(peers: list[str], perf: bool) -> None:
    """Install what is missing, or exit naming all that the user has to install."""
    missing = [name for name in ["harness", *peers] if not installed(name)]
    lacking = []
    if missing and not shutil.which("micromamba"):
        lacking.append(f"micromamba on the PATH, to install these environments: {', '.join(missing)}")
    if peers and java_version() != 17:
        lacking.append("Java 17 (Debian: openjdk-17-jre-headless) on the PATH or in JAVA_HOME; or give --peers none")
    if perf and not shutil.which("perf"):
        lacking.append("perf (Debian: linux-perf), for --perf")
    if lacking:
        sys.exit("\n  ".join(["the benchmark needs:", *lacking]))
    for name in missing:
        install(name)
