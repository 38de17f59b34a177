"""Whether batches stay as cheap, tables as small and the worker as lean when a query runs for long."""

from __future__ import annotations

import statistics
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple

import psycopg

from memory import private_mb
from stage import TIMEOUT, Failure, connect
from workloads import Json

SCHEMA = "endurance"
SNAPSHOT_BATCHES = 50_000
MEMORY_BATCHES = 200_000
STRETCHES = 10
WARM_UP_BATCHES = 600


class Case(NamedTuple):
    query: str
    mode: str
    rows: int = 1  # in a batch
    advances: bool = False  # whether the watermark is also set by hand before each batch


WINDOWS = "SELECT window_end, k, count(*), sum(v) FROM events, streaming.tumble(ts, '10 s') GROUP BY 1, 2"
SNAPSHOT_CASES = {
    "windows": Case(WINDOWS, "update", advances=True),
    "hot keys": Case("SELECT k, count(*), sum(v) FROM events GROUP BY k", "update", rows=10),
    "no key": Case("SELECT count(*), sum(v) FROM events", "update"),
    "top 3": Case("SELECT k, sum(v) FROM events GROUP BY k ORDER BY 2 DESC, 1 LIMIT 3", "complete"),
}
MEMORY_CASE = Case(WINDOWS, "update")

INSERT = "INSERT INTO events SELECT to_timestamp(%(n)s), (%(n)s + i) %% 10, %(n)s FROM generate_series(1, %(rows)s) i"
OUR_TABLES = f"relnamespace IN ('streaming'::regnamespace, '{SCHEMA}'::regnamespace) AND relkind = 'r'"
BUFFERS = f"""
    SELECT sum(heap_blks_hit + heap_blks_read + coalesce(idx_blks_hit + idx_blks_read, 0))
    FROM pg_statio_all_tables JOIN pg_class c ON c.oid = relid WHERE {OUR_TABLES} AND c.relname <> 'events'"""
BYTES = f"SELECT sum(pg_total_relation_size(oid)) FROM pg_class WHERE {OUR_TABLES} AND relname <> 'events'"
COMMITS_COUNTED = "SELECT pg_stat_get_tuples_inserted('streaming.batch_commits'::regclass)"


class Run:
    """A query whose trigger leaves every batch to this client."""

    def __init__(self, db: psycopg.Connection[Any], case: Case) -> None:
        self.db = db
        self.case = case
        self.inserts = 0
        self.commits_before = self.value(COMMITS_COUNTED)
        db.execute("CREATE TABLE events (ts timestamptz, k int, v int)")
        db.execute(
            "SELECT streaming.create_query('result', %s, ARRAY[streaming.source('events', 'ts', '5 s')], %s,"
            " trigger => '300 days')",
            [case.query, case.mode],
        )
        self.run_batches(WARM_UP_BATCHES)
        self.pid = self.status("pid")

    def value(self, sql: str) -> Any:
        [(value,)] = self.db.execute(sql)
        return value

    def status(self, column: str) -> Any:
        return self.value(f"SELECT {column} FROM streaming.queries WHERE name = 'result'")

    def batches(self) -> int:
        return int(self.status("coalesce(last_batch_id, -1) + 1"))

    def run_batches(self, count: int) -> list[float]:
        """Returns the seconds of each call. A call runs a second batch if the watermark asks for one."""
        end = self.batches() + count
        seconds = []
        while (left := end - self.batches()) > 0:
            for _ in range(left // 2 + 1):
                self.inserts += 1
                self.db.execute(INSERT, {"n": self.inserts, "rows": self.case.rows})
                if self.case.advances:
                    self.db.execute("SELECT streaming.advance_watermark('result', to_timestamp(%s))", [self.inserts])
                started = time.perf_counter()
                self.db.execute("SELECT streaming.process_all_available('result', %s::interval)", [TIMEOUT])
                seconds.append(time.perf_counter() - started)
        return seconds

    def counters(self) -> tuple[int, float, int]:
        """Batches, the worker's CPU seconds, and all buffer accesses, once the worker has reported its own."""
        deadline = time.monotonic() + 60
        self.db.execute("SELECT pg_stat_force_next_flush()")
        while self.value(COMMITS_COUNTED) - self.commits_before < self.batches():
            if time.monotonic() > deadline:
                raise Failure("the worker does not report its statistics")
            time.sleep(0.05)
        if self.status("pid") != self.pid:
            raise Failure("the worker was restarted")
        nanoseconds = int(Path(f"/proc/{self.pid}/schedstat").read_text().split()[0])
        return self.batches(), nanoseconds / 1e9, int(self.value(BUFFERS))

    def stretch(self, count: int) -> Json:
        before = self.counters()
        seconds = self.run_batches(count)
        batches, cpu, buffers = (after - earlier for after, earlier in zip(self.counters(), before))
        return {
            "batch_ms": 1000 * statistics.median(seconds) * len(seconds) / batches,
            "cpu_ms": 1000 * cpu / batches,
            "buffers": buffers / batches,
            "tables_mb": int(self.value(BYTES)) / 2**20,
            "worker_mb": private_mb(self.pid),
        }

    def vacuumed_stretch(self, count: int) -> Json:
        """Autovacuum would do the same, but at moments that depend on the machine's speed."""
        self.db.execute("VACUUM")
        return self.stretch(count)

    def check(self) -> None:
        wrong = self.value(
            f"WITH batch AS ({self.case.query}) SELECT count(*)"
            " FROM ((TABLE result EXCEPT ALL TABLE batch) UNION ALL (TABLE batch EXCEPT ALL TABLE result)) d"
        )
        if wrong:
            raise Failure(f"{wrong} rows differ from the batch result of: {self.case.query}")


@contextmanager
def running(case: Case) -> Iterator[Run]:
    with connect(SCHEMA) as db:
        db.execute(f"CREATE SCHEMA {SCHEMA}")
        try:
            db.execute("VACUUM FULL")  # of what earlier measures left
            db.execute("SET synchronous_commit = off")
            run = Run(db, case)
            yield run
            run.check()
        finally:
            db.execute(f"DROP SCHEMA {SCHEMA} CASCADE")


def stretch_length(batches: int, scale: float) -> int:
    return max(1, round(batches * scale / STRETCHES))


def with_old_snapshot(case: Case, scale: float) -> Json:
    length = stretch_length(SNAPSHOT_BATCHES, scale)
    with running(case) as run:
        with connect() as holder:
            holder.execute("BEGIN ISOLATION LEVEL REPEATABLE READ; SELECT pg_current_xact_id()")
            held = [run.stretch(length) for _ in range(STRETCHES)]
            holder.execute("COMMIT")
        released = [run.vacuumed_stretch(length) for _ in range(STRETCHES // 2)]
    return {"batches": length * STRETCHES, "held": held, "released": released}


def measure(scale: float) -> Json:
    snapshot = {name: with_old_snapshot(case, scale) for name, case in SNAPSHOT_CASES.items()}
    length = stretch_length(MEMORY_BATCHES, scale)
    with running(MEMORY_CASE) as run:
        stretches = [run.stretch(length) for _ in range(STRETCHES)]
    return {"snapshot": snapshot, "long_run": {"batches": length * STRETCHES, "stretches": stretches}}
