"""Nexmark's queries from a backlog, beside a bulk insert of their results and beside Flink."""

from __future__ import annotations

import argparse
import json
import statistics
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, TypeAlias

import psycopg

import nexmark_spec as spec
import peers
from profiler import Profiler
from stage import TIMEOUT, Failure, compare, connect
from tpch import seconds_of
from workloads import Json

Connection: TypeAlias = psycopg.Connection[Any]

SCHEMA = "nexmark"
BATCH_EVENTS = 500_000
ROW_PER_INPUT = 0.5  # a result with this many rows for each input row is compared with a bulk insert


@contextmanager
def staged() -> Iterator[Connection]:
    with connect(SCHEMA) as db:
        db.execute(f"CREATE SCHEMA {SCHEMA}")
        try:
            for script in "generate", "queries":
                db.execute((spec.SCRIPTS / f"{script}.sql").read_text())
            db.execute("CALL nexmark_create(%s::jsonb)", [json.dumps(spec.GENERATOR)])
            db.execute("SET work_mem = '1GB'")
            yield db
        finally:
            if not db.broken:
                drop_queries(db, "nexmark_%")
                db.execute(f"DROP SCHEMA {SCHEMA} CASCADE")


def drop_queries(db: Connection, pattern: str) -> None:
    db.execute("SELECT streaming.drop_query(name, drop_sink => true) FROM streaming.queries WHERE name LIKE %s",
               [pattern])


def generate(db: Connection, events: int) -> None:
    """Puts the events aside, since copying them is quicker than making them again for each query."""
    db.execute("CALL nexmark_load(0, %s)", [events])
    for table in spec.GENERATOR["tables"]:
        db.execute(f"CREATE UNLOGGED TABLE all_{table['name']} AS TABLE {table['name']}")
    db.execute("VACUUM ANALYZE")


def create_backlog(db: Connection, number: int, names: list[str], events: int) -> None:
    """No other query exists, so only the columns that this one reads are captured."""
    [(streams,)] = db.execute("SELECT streams FROM nexmark_queries WHERE number = %s", [number])
    db.execute(f"TRUNCATE {', '.join(streams)}")
    for name in names:
        db.execute("CALL nexmark_create_query(%s::int, %s, %s, 'available_now')",
                   [number, name, min(events, BATCH_EVENTS)])
    for table in streams:
        db.execute(f"INSERT INTO {table} TABLE all_{table}")
        db.execute(f"VACUUM ANALYZE {table}")


def create_reference(db: Connection, number: int) -> None:
    [(query,)] = db.execute("SELECT coalesce(batch_query, query) FROM nexmark_queries WHERE number = %s", [number])
    db.execute("DROP TABLE IF EXISTS reference")
    db.execute(f"CREATE UNLOGGED TABLE reference WITH (autovacuum_enabled = off) AS {query}")


def checksum(db: Connection, number: int, table: str) -> str:
    [(value,)] = db.execute("SELECT nexmark_checksum(%s::int, %s, 'reference')", [number, table])
    return str(value)


def drain(db: Connection, name: str, profiler: Profiler) -> float:
    db.execute("SELECT streaming.advance_watermark(%s, 'infinity')", [name])
    db.execute("CHECKPOINT")
    with profiler.recording(name):
        started = time.perf_counter()
        db.execute("SELECT streaming.start_query(%s)", [name])
        [(ended,)] = db.execute("SELECT streaming.await_termination(%s, %s::interval)", [name, TIMEOUT])
        seconds = time.perf_counter() - started
    if not ended:
        raise Failure(f"query {name} did not end within {TIMEOUT}")
    return seconds


def bulk_insert_seconds(db: Connection) -> float:
    """The faster of two ways to fill a logged table that has no index with the reference's rows."""
    times = []
    with tempfile.TemporaryDirectory(prefix="nexmark.") as folder:
        Path(folder).chmod(0o733)  # the server may run as another user
        file = f"'{folder}/rows' (FORMAT binary)"
        db.execute(f"COPY reference TO {file}")
        for statement in f"COPY bulk FROM {file}", "INSERT INTO bulk TABLE reference":
            db.execute("CREATE TABLE bulk (LIKE reference)")
            db.execute("CHECKPOINT")
            times.append(seconds_of(db, statement))
            db.execute("DROP TABLE bulk")
    return min(times)


def run(db: Connection, number: int, events: int, runs: int, profiler: Profiler) -> Json:
    names = [f"nexmark_q{number}_{run}" for run in range(runs)]
    create_backlog(db, number, names, events)
    create_reference(db, number)
    expected = checksum(db, number, "reference")
    times = []
    for name in names:
        times.append(drain(db, name, profiler))
        compare(name, checksum(db, number, name), expected)
        [(inputs, stateful)] = db.execute(
            "SELECT total_input_rows, EXISTS (SELECT FROM streaming.state_operator_progress p WHERE p.name = q.name)"
            " FROM streaming.queries q WHERE name = %s", [name],
        )
        drop_queries(db, name)
    outputs = int(expected.split(":")[0])
    if not outputs:
        raise Failure("the result is empty at this scale, which checks nothing: raise --scale")
    result = {"seconds": statistics.median(times), "runs": times, "stateful": stateful, "input_rows": inputs,
              "result_rows": outputs}
    if outputs >= ROW_PER_INPUT * inputs:
        result["bulk_seconds"] = statistics.median(bulk_insert_seconds(db) for _ in range(runs))
    return result


def measure(args: argparse.Namespace, profiler: Profiler) -> Json:
    """A query that is refused or fails does not cost the others."""
    events = spec.events_at(args.scale)
    results: Json = {}
    with staged() as db:
        generate(db, events)
        for number in (number for number in spec.QUERIES if number in args.queries):
            label = f"q{number}"
            try:
                results[label] = run(db, number, events, args.runs, profiler)
            except (Failure, psycopg.Error) as error:
                results[label] = {"failed": str(error)}
                drop_queries(db, "nexmark_%")
            print(f"{label}: {results[label]}", file=sys.stderr, flush=True)
    failures = [f"{label}: {result['failed']}" for label, result in results.items() if "failed" in result]
    return {"events": events, "queries": results} | ({"error": "; ".join(failures)} if failures else {})


def sample_checksums(labels: list[str], events: int) -> dict[str, str]:
    checksums = {}
    with staged() as db:
        db.execute("CALL nexmark_load(0, %s)", [events])
        db.execute("ANALYZE")
        for label in labels:
            number = int(label.removeprefix("q"))
            create_reference(db, number)
            [(rows,)] = db.execute("SELECT format(compared, 'reference') FROM nexmark_queries WHERE number = %s",
                                   [number])
            checksums[label] = spec.checksum(db.execute(rows, prepare=False))  # its columns change
    return checksums


def flink(ours: Json, args: argparse.Namespace) -> Iterator[Json]:
    """Flink runs what we have a time for."""
    labels = [label for label, result in ours.get("queries", {}).items() if "seconds" in result]
    if not labels:
        return
    sample = min(ours["events"], spec.SAMPLE_EVENTS)
    expected = sample_checksums(labels, sample)
    arguments = [f"--events={ours['events']}", f"--runs={args.runs}", f"--check-events={sample}", "--query", *labels]
    for report in peers.reports("flink", arguments, "flink_nexmark.py"):
        yield peers.checked(report, expected) if "checksum" in report else report
