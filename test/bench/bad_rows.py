"""What on_error = skip costs, for clean rows and for bad ones."""

from __future__ import annotations

import statistics
import time
from typing import NamedTuple

from stage import TIMEOUT, Failure, connect
from workloads import Json

ROWS = 1_000_000
RUNS = 3
SCHEMA = "bad_rows"


class Fault(NamedTuple):
    """Each good row adds 1 to the total of the sink's column v."""

    query: str
    keys: int
    sink: str
    bad_value: str


SUMS = "SELECT k, sum(v::int) AS v FROM readings GROUP BY k"
FAULTS = {
    "a cast": Fault(SUMS, 1000, "k int PRIMARY KEY, v bigint", "n/a"),
    "a sink's CHECK": Fault("SELECT k, v::int FROM readings", 1000, "k int, v int CHECK (v >= 0)", "-1000"),
    "a sink's CHECK on a sum": Fault(SUMS, 100_000, "k int PRIMARY KEY, v bigint CHECK (v >= 0)", "-1000"),
}

# The fault, the value of on_error, and how many rows are bad.
CASES = [("a cast", "fail", 0), ("a cast", "skip", 10_000)]
CASES += [(name, "skip", bad) for name in FAULTS for bad in (0, 100)]


def time_batch(fault: Fault, on_error: str, bad: int) -> float:
    with connect(SCHEMA) as db:
        db.execute(f"CREATE SCHEMA {SCHEMA}")
        try:
            db.execute(f"CREATE TABLE readings (k int, v text); CREATE TABLE result ({fault.sink})")
            # The trigger leaves the batch to the timed call.
            db.execute(
                "SELECT streaming.create_query('result', %s, sink => 'result',"
                " trigger => '300 days', options => jsonb_build_object('on_error', %s::text))",
                [fault.query, on_error],
            )
            db.execute("SELECT streaming.process_all_available('result')")
            # A stride with no factor of ROWS scatters the bad rows.
            db.execute(
                f"INSERT INTO readings SELECT i % {fault.keys}, CASE WHEN i::bigint * 618029 % {ROWS} < {bad}"
                f" THEN '{fault.bad_value}' ELSE '1' END FROM generate_series(1, {ROWS}) i"
            )
            started = time.perf_counter()
            db.execute("SELECT streaming.process_all_available('result', %s::interval)", [TIMEOUT])
            seconds = time.perf_counter() - started
            [(total,)] = db.execute("SELECT sum(v) FROM result")
            if total != ROWS - bad:
                raise Failure(f"{total} rows were summed, of {ROWS - bad} good ones")
        finally:
            db.execute(f"DROP SCHEMA {SCHEMA} CASCADE")
    return seconds


def run(fault: str, on_error: str, bad: int) -> Json:
    seconds = statistics.median(time_batch(FAULTS[fault], on_error, bad) for _ in range(RUNS))
    return {"fault": fault, "on_error": on_error, "rows": ROWS, "bad_rows": bad, "seconds": seconds}


def measure() -> Json:
    return {"runs": [run(*case) for case in CASES]}
