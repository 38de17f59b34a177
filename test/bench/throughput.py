"""Our runs of one workload, all on one load of its tables."""

from __future__ import annotations

import argparse
import statistics
import time

import memory
from profiler import Profiler
from stage import Stage, compare, staged
from workloads import Json, stream_rows


def finish(stage: Stage, query: str, seconds: float, expected: str) -> Json:
    compare(query, stage.checksum(query), expected)
    batches = stage.value("SELECT jsonb_agg(p ORDER BY batch_id) FROM streaming.progress p WHERE name = %s", query)
    stage.drop(query)
    return {"seconds": seconds, "batches": batches}


def from_backlog(stage: Stage, query: str, expected: str, profiler: Profiler) -> Json:
    stage.settle()
    with profiler.recording(f"{stage.name}-backlog"):
        started = time.perf_counter()
        stage.start(query)
        stage.await_end(query)
        seconds = time.perf_counter() - started
    return finish(stage, query, seconds, expected)


def from_table(stage: Stage, batch_scale: float, expected: str, profiler: Profiler) -> Json:
    stage.settle()
    with profiler.recording(f"{stage.name}-table"):
        started = time.perf_counter()
        query = stage.create_query("table", start=True, batch_scale=batch_scale)
        stage.await_end(query)
        seconds = time.perf_counter() - started
    return finish(stage, query, seconds, expected)


def summary(runs: list[Json]) -> Json:
    times = [run["seconds"] for run in runs]
    return {"seconds": statistics.median(times), "runs": times, "batches": runs[-1]["batches"]}


def measure(name: str, args: argparse.Namespace, profiler: Profiler) -> Json:
    batch_scale = min(args.scale, 1)  # as Spark's batches are scaled
    result: Json = {"rows": stream_rows(name, args.scale)}
    with staged(name, "all") as stage:
        stage.drop(stage.create_query("probe", start=False))  # a refusal should not cost a load

        # Every query that exists before the load gets all of it as its backlog.
        waiting = [
            stage.create_query(f"backlog_{run}", start=False, batch_scale=batch_scale)
            for run in range(args.runs if "backlog" in args.measures else 0)
        ]
        sampled = None
        if "memory" in args.measures and name in memory.WORKLOADS:
            sampled = memory.create_query(stage, args.scale)
        stage.load(args.scale)
        stage.settle()
        result["reference"] = stage.reference()
        expected = result["reference"]["checksum"]

        # This one goes first: while it waits, no timed run would pay for trimming the change log.
        if sampled:
            result["memory"] = {"all_mb": memory.peak_mb(stage, sampled)}
            compare(sampled, stage.checksum(sampled), expected)
            stage.drop(sampled)
        if waiting:
            result["backlog"] = summary([from_backlog(stage, query, expected, profiler) for query in waiting])
        if "table" in args.measures:
            result["table"] = summary([from_table(stage, batch_scale, expected, profiler) for _ in range(args.runs)])
    if sampled:
        result["memory"]["tenth_mb"] = memory.peak_mb_at_fraction(name, args.scale)
    return result
