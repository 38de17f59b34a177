"""Run a peer's script in its environment, and check its results against the reference queries."""

from __future__ import annotations

import argparse
import json
import os
import subprocess
import tempfile
from collections.abc import Iterator
from pathlib import Path

import environments
from stage import Failure, compare, staged
from workloads import Json, sample_scale

LATENCY_SAMPLES = 30
LOG_LINES_SHOWN = 30


def reports(peer: str, arguments: list[str], script: str | None = None) -> Iterator[Json]:
    """The peer's JSON lines, as they come. One JVM serves all workloads: it starts once and stays warm."""
    python = environments.python(peer)
    command = [str(python), str(Path(__file__).with_name(script or f"{peer}_peer.py")), *arguments]
    # The peers' launchers find their jars through the first python on the PATH, unless these name others.
    variables = {name: value for name, value in os.environ.items() if name not in ("SPARK_HOME", "FLINK_HOME")}
    variables["PATH"] = f"{python.parent}{os.pathsep}{os.environ['PATH']}"
    with tempfile.TemporaryFile("w+", errors="replace") as log:
        with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=log, text=True, env=variables) as process:
            assert process.stdout is not None
            yield from (json.loads(line) for line in process.stdout if line.startswith("{"))
        if process.returncode:
            log.seek(0)
            raise Failure(f"exit status {process.returncode}\n{''.join(log.readlines()[-LOG_LINES_SHOWN:])}")


def spark_arguments(expected: dict[str, str], args: argparse.Namespace) -> list[str]:
    return [f"--scale={args.scale}", f"--runs={args.runs}", "--sink=postgres", "--workload", *expected]


def spark(expected: dict[str, str], args: argparse.Namespace) -> Iterator[Json]:
    """`expected` holds the checksum of each workload to run."""
    arguments = spark_arguments(expected, args)
    if "latency" in args.measures:
        arguments.append(f"--latency={LATENCY_SAMPLES}")
    elif not expected:
        return
    for report in reports("spark", arguments):
        yield report if report["workload"] == "latency" else checked(report, expected)


def spark_on_rocksdb(expected: dict[str, str], args: argparse.Namespace) -> Iterator[Json]:
    if expected:
        for report in reports("spark", [*spark_arguments(expected, args), "--provider=rocksdb"]):
            yield checked(report, expected)


def flink(names: list[str], args: argparse.Namespace) -> Iterator[Json]:
    if not names:
        return
    expected = {}
    for name in names:
        with staged(name, "sample") as stage:
            stage.load(sample_scale(name, args.scale))
            expected[name] = stage.reference()["checksum"]
    arguments = [f"--scale={args.scale}", f"--runs={args.runs}", "--checksum", "--workload", *names]
    for report in reports("flink", arguments):
        yield checked(report, expected)


def checked(report: Json, expected: dict[str, str]) -> Json:
    """A wrong result loses its timing."""
    name = report["workload"]
    try:
        compare(name, report["checksum"], expected[name])
    except Failure as failure:
        return {"workload": name, "error": str(failure)}
    return report
