"""Take the chosen measures one at a time, ours and then the peers', on the server that PG* names."""

from __future__ import annotations

import argparse
import json
import os
import sys
import time
from collections.abc import Callable, Iterator
from functools import partial

import psycopg

import bad_rows
import endurance
import hot_key
import large_state
import latency
import many_queries
import memory
import nexmark
import options
import peers
import providers
import report
import scale_out
import scaling
import throughput
import tpcb
import tpch
import writers
from profiler import Profiler
from stage import Failure, connect
from workloads import Json

STARTED = time.monotonic()
DURABLE = ["fsync", "synchronous_commit", "full_page_writes"]


def say(message: str) -> None:
    print(f"[{time.monotonic() - STARTED:4.0f} s] {message}", file=sys.stderr, flush=True)


def prepare_server() -> Json:
    with connect() as db:
        db.execute("CREATE EXTENSION IF NOT EXISTS streaming")
        settings = dict(db.execute(
            "SELECT name, current_setting(name) FROM pg_settings"
            " WHERE source IN ('configuration file', 'command line') OR name = ANY (%s)",
            [[*DURABLE, "server_version"]],
        ).fetchall())
    for name in DURABLE:
        if settings[name] != "on":
            say(f"warning: {name} is {settings[name]}, so these figures are not those of a durable server")
    return settings


def our_measures(args: argparse.Namespace) -> Iterator[tuple[str, Callable[[], Json]]]:
    profiler = Profiler(args.perf, args.perf_options)
    for name in args.workloads:
        sampled = "memory" in args.measures and name in memory.WORKLOADS
        if args.throughput or sampled or ("partitions" in args.measures and name == scaling.WORKLOAD):
            yield name, partial(throughput.measure, name, args, profiler)
    if "latency" in args.measures:
        yield "latency", partial(latency.measure, args.partitions, profiler)
    if "writers" in args.measures:
        yield "writers", partial(writers.measure, profiler)
    if "many_queries" in args.measures:
        yield "many_queries", partial(many_queries.measure, profiler)
    if "pgbench" in args.measures:
        yield "pgbench", partial(tpcb.measure, profiler)
    if "bad_rows" in args.measures:
        yield "bad_rows", bad_rows.measure
    if "hot_key" in args.measures:
        yield "hot_key", hot_key.measure
    for name in args.workloads:
        if "providers" in args.measures and name in providers.WORKLOADS:
            yield f"{name} by provider", partial(providers.measure, name, args, profiler)
    if "nexmark" in args.measures:
        yield "nexmark", partial(nexmark.measure, args, profiler)
    if "large_state" in args.measures:
        yield "large_state", partial(large_state.measure, args, profiler)
    if "tpch" in args.measures:
        yield "tpch", partial(tpch.measure, args, profiler)
    if "scale_out" in args.measures:
        yield "scale_out", partial(scale_out.measure, args.scale)
    if "endurance" in args.measures:
        yield "endurance", partial(endurance.measure, args.scale)


def peer_measures(args: argparse.Namespace, ours: Json) -> Iterator[tuple[str, Callable[[], Iterator[Json]]]]:
    """The peers run what we have a checksum for."""
    expected = {name: run["reference"]["checksum"] for name, run in ours.items() if "backlog" in run or "table" in run}
    on_rocksdb = {run["workload"]: run["checksum"] for run in ours.values() if "rocksdb" in run.get("variants", {})}
    if "spark" in args.peers:
        yield "spark", partial(peers.spark, expected, args)
        yield "spark on rocksdb", partial(peers.spark_on_rocksdb, on_rocksdb, args)
    if "flink" in args.peers:
        yield "flink", partial(peers.flink, list(expected), args)
        yield "flink", partial(nexmark.flink, ours.get("nexmark", {}), args)


def attempt(measure: Callable[[], Json]) -> Json:
    """One failure should not cost the other measures."""
    try:
        return measure()
    except (Failure, psycopg.Error) as error:
        return {"error": str(error)}


def outcome(result: Json) -> str:
    if "error" in result:
        return f"FAILED: {result['error']}"
    if "seconds" in result:
        return f"{result['seconds']:.2f} s"
    timed = [f"{start} {result[start]['seconds']:.2f} s" for start in ("backlog", "table") if start in result]
    return ", ".join(timed) or "done"


def main() -> None:
    args = options.parse()
    results: Json = {"scale": args.scale, "partitions": args.partitions, "cores": os.cpu_count()}
    results["server"] = prepare_server()
    results |= {engine: {} for engine in report.ENGINES}
    args.json.parent.mkdir(parents=True, exist_ok=True)

    def record(engine: str, name: str, result: Json) -> None:
        """Saved each time, so that an interrupted run keeps what it has."""
        say(f"{engine}, {name}: {outcome(result)}")
        results[engine][name] = result
        args.json.write_text(json.dumps(results, indent=2) + "\n")

    for name, measure in our_measures(args):
        record("ours", name, attempt(measure))

    for peer, run in peer_measures(args, results["ours"]):
        try:
            for result in run():
                record(peer, result["workload"], result)
        except (Failure, psycopg.Error) as error:
            record(peer, "run", {"error": str(error)})

    print(f"\n{report.render(results)}\n\nThe results are in {args.json}.")
    sys.exit(1 if report.notes(results, "error") else 0)


if __name__ == "__main__":
    main()
