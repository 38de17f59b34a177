"""How a batch's time grows when all state belongs to one key."""

from __future__ import annotations

import time
from typing import Any, NamedTuple

import psycopg

from stage import TIMEOUT, Failure, connect
from workloads import Json

SIZES = [100_000, 1_000_000]
LATER_ROWS = 1000
SCHEMA = "hot_key"

# A prime stride visits each of "size" times once, in no useful order.
INSERT = (
    "INSERT INTO {table} SELECT timestamptz 'epoch' + n * interval '10 s', 1, n"
    " FROM (SELECT i::bigint * 7919 % {size} FROM generate_series(1, {rows}) i) s (n)"
)


class Case(NamedTuple):
    query: str
    reference: str
    later_table: str = "hot"


JOIN = "SELECT h.v, p.ts FROM hot h JOIN probes p ON p.ts BETWEEN h.ts AND h.ts + interval '15 s'"
DISTINCT = "SELECT k, count(DISTINCT v) FROM hot GROUP BY k"
MEDIAN = "SELECT k, percentile_disc(0.5) WITHIN GROUP (ORDER BY v) FROM hot GROUP BY k"
CASES = {
    "join": Case(f"{JOIN} AND p.k = h.k", JOIN, "probes"),
    "sessions": Case(
        "SELECT k, window_start, window_end, count(*) FROM hot, streaming.session(ts, '1 s') GROUP BY 1, 2, 3",
        "SELECT k, ts, ts + interval '1 s', count(*) FROM hot GROUP BY k, ts",
    ),
    "count(DISTINCT)": Case(DISTINCT, DISTINCT),
    "percentile_disc": Case(MEDIAN, MEDIAN),
}


def batch_seconds(db: psycopg.Connection[Any], table: str, rows: int, size: int) -> float:
    db.execute(INSERT.format(table=table, rows=rows, size=size))
    started = time.perf_counter()
    db.execute("SELECT streaming.process_all_available('result', %s::interval)", [TIMEOUT])
    return time.perf_counter() - started


def run(case: Case, size: int) -> Json:
    with connect(SCHEMA) as db:
        db.execute(f"CREATE SCHEMA {SCHEMA}")
        try:
            db.execute("CREATE TABLE hot (ts timestamptz, k int, v int); CREATE TABLE probes (LIKE hot)")
            db.execute("CREATE INDEX ON probes (ts)")
            # The delay keeps every row in state, and the trigger leaves the batches to the timed calls.
            db.execute(
                "SELECT streaming.create_query('result', %s, ARRAY(SELECT streaming.source(t, 'ts', '1 year')"
                " FROM unnest(%s::regclass[]) t), trigger => '300 days')",
                [case.query, sorted({"hot", case.later_table})],
            )
            db.execute("SELECT streaming.process_all_available('result')")
            fill = batch_seconds(db, "hot", size, size)
            later = batch_seconds(db, case.later_table, LATER_ROWS, size)
            [(wrong,)] = db.execute(
                f"WITH batch AS ({case.reference}) SELECT count(*)"
                " FROM ((TABLE result EXCEPT ALL TABLE batch) UNION ALL (TABLE batch EXCEPT ALL TABLE result)) d"
            )
            if wrong:
                raise Failure(f"{wrong} rows differ from the batch result of: {case.query}")
        finally:
            db.execute(f"DROP SCHEMA {SCHEMA} CASCADE")
    return {"rows": size, "fill_seconds": fill, "later_seconds": later}


def measure() -> Json:
    return {"cases": {name: [run(case, size) for size in SIZES] for name, case in CASES.items()}}
