"""What a maintained query costs pgbench's standard load, and an UPDATE of columns that it does not read."""

from __future__ import annotations

import os
import random
import re
import statistics
import subprocess
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import psycopg

from profiler import Profiler, server_pids
from stage import TIMEOUT, Failure, connect
from workloads import Json

CLIENTS = 8
SCALE = 10
ROUNDS = 7
ROUND_SECONDS = 5
MIXED_SECONDS = 5
BULK_ROWS = 100_000
PLAIN, MAINTAINED = "tpcb_plain", "tpcb_maintained"

SUMS = """SELECT * FROM (SELECT sum(abalance) AS accounts FROM pgbench_accounts) a,
                        (SELECT sum(tbalance) AS tellers FROM pgbench_tellers) t,
                        (SELECT sum(bbalance) AS branches FROM pgbench_branches) b"""


def pgbench(schema: str, *arguments: str) -> str:
    environment = {**os.environ, "PGOPTIONS": f"-c search_path={schema}"}
    done = subprocess.run(["pgbench", *arguments], capture_output=True, text=True, env=environment)
    if done.returncode:
        raise Failure(f"pgbench failed: {done.stderr.strip()}")
    return done.stdout


@contextmanager
def tables(schema: str) -> Iterator[psycopg.Connection[Any]]:
    with connect(schema) as db:
        db.execute(f"CREATE SCHEMA {schema}")
        try:
            pgbench(schema, "--initialize", f"--scale={SCALE}")
            yield db
        finally:
            db.execute("SELECT streaming.drop_query(name) FROM streaming.queries WHERE name = %s", [schema])
            db.execute(f"DROP SCHEMA {schema} CASCADE")


def pin(pids: list[int], cores: set[int]) -> None:
    for pid in pids:
        with suppress(ProcessLookupError):
            os.sched_setaffinity(pid, cores)


@contextmanager
def own_core(workers: list[int]) -> Iterator[None]:
    """Keeps the rest of the server, and the clients that this process starts, off the workers' core."""
    cores = os.sched_getaffinity(0)
    if len(cores) < 2:
        raise Failure("the worker cannot have a core of its own")
    pin([0, *server_pids()], cores - {max(cores)})
    pin(workers, {max(cores)})
    try:
        yield
    finally:
        pin([0, *server_pids()], cores)


def catch_up(db: psycopg.Connection[Any]) -> None:
    db.execute("SELECT streaming.process_all_available(%s, %s::interval)", [MAINTAINED, TIMEOUT])


def rounds(figure: Callable[[str], float]) -> Json:
    """The median figure of each schema, and the median of their ratios within a round."""
    figures: dict[str, list[float]] = {PLAIN: [], MAINTAINED: []}
    shuffler = random.Random(0)
    for _ in range(ROUNDS):
        for schema in shuffler.sample(list(figures), len(figures)):
            figures[schema].append(figure(schema))
    return {
        "plain": statistics.median(figures[PLAIN]),
        "maintained": statistics.median(figures[MAINTAINED]),
        "ratio": statistics.median(ours / plain for ours, plain in zip(figures[MAINTAINED], figures[PLAIN])),
        "rounds": figures,
    }


def standard_load(db: psycopg.Connection[Any]) -> Json:
    def commits_per_second(schema: str) -> float:
        report = pgbench(schema, "--no-vacuum", f"--client={CLIENTS}", f"--time={ROUND_SECONDS}")
        catch_up(db)
        return float(re.findall(r"tps = ([\d.]+)", report)[0])

    return rounds(commits_per_second)


def unread_single_rows() -> Json:
    """Mean seconds per commit, with both tables mixed at random in one run."""
    arguments = ["--no-vacuum", "--protocol=prepared", f"--time={MIXED_SECONDS}"]
    with tempfile.TemporaryDirectory() as folder:
        for schema in PLAIN, MAINTAINED:
            script = Path(folder, schema)
            script.write_text(
                f"\\set aid random(1, {BULK_ROWS})\n"
                f"UPDATE {schema}.pgbench_accounts SET bid = bid + 1 WHERE aid = :aid;\n"
            )
            arguments.append(f"--file={script}")
        report = pgbench(PLAIN, *arguments)
    plain, maintained = (float(mean) / 1000 for mean in re.findall(r"latency average = ([\d.]+) ms", report)[-2:])
    return {"plain": plain, "maintained": maintained, "ratio": maintained / plain}


def unread_bulk(db: psycopg.Connection[Any]) -> Json:
    def seconds(schema: str) -> float:
        db.execute(f"VACUUM {schema}.pgbench_accounts")
        started = time.perf_counter()
        db.execute(f"UPDATE {schema}.pgbench_accounts SET bid = bid + 1 WHERE aid <= {BULK_ROWS}")
        return time.perf_counter() - started

    return rounds(seconds)


def measure(profiler: Profiler) -> Json:
    with tables(PLAIN), tables(MAINTAINED) as db:
        db.execute("SELECT streaming.materialize(%s, %s)", [MAINTAINED, SUMS])
        catch_up(db)
        db.execute("CHECKPOINT")
        [(worker,)] = db.execute("SELECT pid FROM streaming.queries WHERE name = %s", [MAINTAINED])
        with own_core([worker]), profiler.recording("pgbench"):
            result = {"standard": standard_load(db)}
            result |= {"unread_single": unread_single_rows(), "unread_bulk": unread_bulk(db)}
        sink, expected = (db.execute(select).fetchall() for select in (f"TABLE {MAINTAINED}", SUMS))
        if sink != expected:
            raise Failure(f"the maintained sums are {sink}, where the tables have {expected}")
        return result
