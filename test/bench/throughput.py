"""Our runs of one workload, all on one load of its tables."""

from __future__ import annotations

import argparse
import statistics
import time

import limits
import memory
import scaling
from profiler import Profiler
from stage import Stage, compare, staged
from workloads import Json, stream_rows


def finish(stage: Stage, query: str, seconds: float, expected: str) -> Json:
    compare(query, stage.checksum(query), expected)
    batches = stage.value("SELECT jsonb_agg(p ORDER BY batch_id) FROM streaming.progress p WHERE name = %s", query)
    stage.drop(query)
    return {"seconds": seconds, "batches": batches}


def backlog_seconds(stage: Stage, query: str, profiler: Profiler) -> float:
    stage.settle()
    with profiler.recording(f"{stage.name}-backlog"):
        return stage.drain_seconds(query)


def from_backlog(stage: Stage, queries: list[str], result: Json, with_limits: bool, profiler: Profiler) -> None:
    expected = result["reference"]["checksum"]
    if with_limits:
        loop_seconds = limits.chunk_loop_seconds(stage, queries[0], result["rows"])
    runs = []
    for query in queries:
        seconds = backlog_seconds(stage, query, profiler)
        if with_limits and query == queries[-1]:
            ended = time.perf_counter()
            stage.await_trimming()
            result["trimming_seconds"] = time.perf_counter() - ended
            result["limits"] = {"loop_seconds": loop_seconds} | limits.sink_write(stage, query, expected)
        runs.append(finish(stage, query, seconds, expected))
    result["backlog"] = summary(runs)


def from_table(stage: Stage, batch_scale: float, options: Json, expected: str, profiler: Profiler) -> Json:
    stage.settle()
    with profiler.recording(f"{stage.name}-table"):
        started = time.perf_counter()
        query = stage.create_query("table", start=True, batch_scale=batch_scale, options=options)
        stage.await_end(query)
        seconds = time.perf_counter() - started
    return finish(stage, query, seconds, expected)


def summary(runs: list[Json]) -> Json:
    times = [run["seconds"] for run in runs]
    return {"seconds": statistics.median(times), "runs": times, "batches": runs[-1]["batches"]}


def measure(name: str, args: argparse.Namespace, profiler: Profiler) -> Json:
    batch_scale = min(args.scale, 1)  # as Spark's batches are scaled
    options = {"partitions": args.partitions}
    result: Json = {"rows": stream_rows(name, args.scale)}
    with staged(name, "all") as stage:
        # A refusal should not cost a load. Until it is dropped, this query also keeps the change log.
        keeper = stage.create_query("keeper", start=False, options=options)

        # Every query that exists before the load gets all of it as its backlog.
        waiting = [
            stage.create_query(f"backlog_{run}", start=False, batch_scale=batch_scale, options=options)
            for run in range(args.runs if "backlog" in args.measures else 0)
        ]
        sampled = None
        if "memory" in args.measures and name in memory.WORKLOADS:
            sampled = memory.create_query(stage, args.scale)
        compared = None
        if "partitions" in args.measures and name == scaling.WORKLOAD:
            compared = scaling.create_queries(stage, batch_scale)
        stage.load(args.scale)
        stage.settle()
        result["reference"] = stage.reference()
        expected = result["reference"]["checksum"]

        # These go first: while they wait, no run from the backlog would pay for trimming the change log.
        if sampled:
            result["memory"] = {"all_mb": memory.peak_mb(stage, sampled)}
            compare(sampled, stage.checksum(sampled), expected)
            stage.drop(sampled)
        if compared:
            result["partitions"] = scaling.measure(stage, compared, profiler)
        stage.drop(keeper)
        if waiting:
            from_backlog(stage, waiting, result, "limits" in args.measures, profiler)
        if "table" in args.measures:
            runs = [from_table(stage, batch_scale, options, expected, profiler) for _ in range(args.runs)]
            result["table"] = summary(runs)
    if sampled:
        result["memory"]["tenth_mb"] = memory.peak_mb_at_fraction(name, args.scale)
    return result
