"""How much sooner a maintained TPC-H query shows a change than REFRESH MATERIALIZED VIEW does."""

from __future__ import annotations

import argparse
import statistics
import sys
import time
from pathlib import Path
from typing import Any

import psycopg

from profiler import Profiler
from stage import TIMEOUT, Failure, connect
from workloads import CORES, Json

SCRIPTS = Path(__file__).resolve().parent.parent / "tpch"
SCHEMA = "tpch"
FRACTION = 0.001
ROUNDS = 5


def seconds_of(db: psycopg.Connection[Any], statement: str) -> float:
    started = time.perf_counter()
    db.execute(statement)
    return time.perf_counter() - started


def catch_up(db: psycopg.Connection[Any]) -> float:
    return seconds_of(db, f"SELECT streaming.process_all_available('maintained', '{TIMEOUT}')")


def change_seconds(db: psycopg.Connection[Any]) -> float:
    db.execute(f"CALL tpch_change({FRACTION})")
    return catch_up(db)


def refresh_seconds(db: psycopg.Connection[Any]) -> float:
    with db.transaction():
        db.execute(f"SET LOCAL work_mem = '256MB'; SET LOCAL max_parallel_workers_per_gather = {CORES}")
        return seconds_of(db, "REFRESH MATERIALIZED VIEW refreshed")


def compare(db: psycopg.Connection[Any], number: int) -> int:
    """Returns the number of rows. The sink may have further columns, for its key."""
    [(columns,)] = db.execute(
        "SELECT string_agg(quote_ident(attname), ', ' ORDER BY attnum) FROM pg_attribute"
        " WHERE attrelid = 'refreshed'::regclass AND attnum > 0"
    )
    [(wrong, rows)] = db.execute(
        f"WITH sink AS (SELECT {columns} FROM maintained) SELECT count(*), (SELECT count(*) FROM sink)"
        " FROM ((TABLE sink EXCEPT ALL TABLE refreshed) UNION ALL (TABLE refreshed EXCEPT ALL TABLE sink)) d"
    )
    if wrong:
        raise Failure(f"{wrong} rows of Q{number} differ from the materialized view's")
    return int(rows)


def state_size(db: psycopg.Connection[Any]) -> Json:
    [(entries, size)] = db.execute(
        "SELECT coalesce(sum(num_rows_total), 0), coalesce(sum(memory_used_bytes), 0)"
        " FROM (SELECT *, rank() OVER (ORDER BY batch_id DESC) FROM streaming.state_operator_progress"
        " WHERE name = 'maintained') p WHERE rank = 1"
    )
    return {"entries": int(entries), "memory_mb": int(size) / 2**20}


def run(db: psycopg.Connection[Any], number: int, query: str, runs: int, profiler: Profiler) -> Json:
    with profiler.recording(f"tpch_{number}_first"):
        started = time.perf_counter()
        db.execute("SELECT streaming.materialize('maintained', %s)", [query])
        catch_up(db)
        first = time.perf_counter() - started
    with profiler.recording(f"tpch_{number}_changes"):
        changes = [change_seconds(db) for _ in range(ROUNDS)]
    state = state_size(db)
    db.execute("SELECT streaming.stop_query('maintained')")
    db.execute(f"CREATE MATERIALIZED VIEW refreshed AS {query} WITH NO DATA")
    refresh = statistics.median(refresh_seconds(db) for _ in range(runs))
    change = statistics.median(changes)
    return {"first_seconds": first, "changes_seconds": changes, "change_seconds": change, "refresh_seconds": refresh,
            "ratio": refresh / change, "rows": compare(db, number), **state}


def attempt(db: psycopg.Connection[Any], number: int, query: str, runs: int, profiler: Profiler) -> Json:
    """A query that is refused or fails does not cost the others."""
    try:
        return run(db, number, query, runs, profiler)
    except psycopg.errors.FeatureNotSupported as error:
        return {"refused": error.diag.message_detail or str(error)}
    except (Failure, psycopg.Error) as error:
        return {"failed": str(error)}
    finally:
        db.execute("SELECT streaming.drop_query(name, drop_sink => true)"
                   " FROM streaming.queries WHERE name = 'maintained'")
        db.execute("DROP MATERIALIZED VIEW IF EXISTS refreshed")


def measure(args: argparse.Namespace, profiler: Profiler) -> Json:
    results: Json = {}
    with connect(SCHEMA) as db:
        db.execute(f"CREATE SCHEMA {SCHEMA}")
        try:
            for script in "schema", "generate", "queries":
                db.execute((SCRIPTS / f"{script}.sql").read_text())
            db.execute(f"CALL tpch_load({args.scale})")
            db.execute("VACUUM ANALYZE")
            db.execute("CHECKPOINT")
            for number, query in db.execute("SELECT number, query FROM tpch_queries ORDER BY 1").fetchall():
                if number in args.queries:
                    result = results[f"Q{number}"] = attempt(db, number, query, args.runs, profiler)
                    print(f"Q{number}: {result}", file=sys.stderr, flush=True)
        finally:
            db.execute(f"DROP SCHEMA {SCHEMA} CASCADE")
    failures = [f"{name}: {result['failed']}" for name, result in results.items() if "failed" in result]
    return {"queries": results} | ({"error": "; ".join(failures)} if failures else {})
