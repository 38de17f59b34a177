"""Time from a writer's commit to the first read, on another connection, that sees its result."""

from __future__ import annotations

import random
import re
import statistics
import tempfile
import time
from collections import deque
from concurrent.futures import ThreadPoolExecutor

import limits
from profiler import Profiler
from stage import Failure, Stage, compare, connect, staged
from tpcb import pgbench
from workloads import Json

COMMITS_PER_SECOND = 50
UNTIMED = 50
SAMPLES = 500
MANY_KEYS = 1_000_000
PAUSE_S = 0.0001  # between reads: a reader that never sleeps takes a core from the worker
GIVE_UP_S = 30

BUSY_COMMITS_PER_SECOND = 2000
BUSY_CLIENTS = 4

FLOOR_TABLES = """
    ALTER TABLE keyed_events ADD id bigserial PRIMARY KEY;
    CREATE TABLE floor_offsets (id bigint PRIMARY KEY);
    CREATE TABLE floor_commits (id bigint PRIMARY KEY);
    CREATE TABLE floor_state (id bigint PRIMARY KEY, data bytea);
    CREATE TABLE floor_sink (k bigint PRIMARY KEY, events bigint)"""


def sample(stage: Stage, sink: str, events: int) -> Json:
    """Milliseconds until each of many keys, given one more row, shows `events` in the sink.

    Commits keep to their schedule while results are outstanding, so a stall counts against every commit in it.
    """
    commits = UNTIMED + SAMPLES
    keys = deque(position * (MANY_KEYS // commits) for position in range(commits))
    outstanding: deque[tuple[int, float]] = deque()
    milliseconds = []
    jitter = random.Random(0)  # or the commits could fall in step with the worker's batches
    read = f"SELECT events FROM {sink} WHERE k = %s::bigint"
    with connect(stage.schema) as reader:
        reader.execute("SET enable_seqscan = off")  # the plan is kept, and the sink may be empty when it is made
        due = time.perf_counter()
        while keys or outstanding:
            if keys and time.perf_counter() >= due:
                key = keys.popleft()
                stage.db.execute("INSERT INTO keyed_events VALUES (now(), %s::bigint, 1)", [key], prepare=True)
                outstanding.append((key, time.perf_counter()))
                due += jitter.uniform(0.5, 1.5) / COMMITS_PER_SECOND
            if not outstanding:
                time.sleep(max(0, due - time.perf_counter()))
                continue
            key, committed = outstanding[0]
            row = reader.execute(read, [key], prepare=True).fetchone()
            waited = time.perf_counter() - committed
            if row == (events,):
                milliseconds.append(1000 * waited)
                outstanding.popleft()
            elif waited > GIVE_UP_S:
                raise Failure(f"{GIVE_UP_S} s after its commit, key {key} has {row} and not {events} events")
            else:
                time.sleep(PAUSE_S)
    percentiles = statistics.quantiles(milliseconds[UNTIMED:], n=100, method="inclusive")
    return {"samples": SAMPLES, "p50_ms": percentiles[49], "p99_ms": percentiles[98]}


def floor() -> Json:
    limits.provide()
    with staged("keyed", "floor") as stage, connect(stage.schema) as worker, ThreadPoolExecutor(1) as pool:
        stage.db.execute(FLOOR_TABLES)
        stage.settle()
        worker.execute("SET enable_seqscan = off")
        stage.db.execute("SELECT limits.floor_wake_at_commits(%s)", [worker.info.backend_pid])
        working = pool.submit(worker.execute, f"CALL limits.floor_worker({UNTIMED + SAMPLES})")
        try:
            result = sample(stage, "floor_sink", events=1)
        except BaseException:
            worker.cancel()
            raise
        working.result()
    return result


def with_state(keys: int, partitions: int, profiler: Profiler) -> Json:
    with staged("keyed", "latency") as stage:
        query = stage.create_query("live", start=True, trigger="on_commit", options={"partitions": partitions})
        stage.db.execute(f"INSERT INTO keyed_events SELECT now(), k, 1 FROM generate_series(0, {keys} - 1) k")
        stage.catch_up(query)
        stage.settle()
        with profiler.recording(f"latency-{keys}-keys-{partitions}"):
            result = sample(stage, query, events=2 if keys else 1)
        compare(query, stage.checksum(query), stage.reference()["checksum"])
    return {"keys": keys, "partitions": partitions} | result


def busy(profiler: Profiler) -> Json:
    """pgbench makes up the rate, with other keys than those that are timed."""
    seconds = (UNTIMED + SAMPLES) // COMMITS_PER_SECOND + 1
    with staged("keyed", "busy") as stage, tempfile.NamedTemporaryFile("w") as script, ThreadPoolExecutor(1) as pool:
        query = stage.create_query("live", start=True, trigger="on_commit")
        stage.catch_up(query)
        stage.settle()
        script.write(f"\\set k random(-{MANY_KEYS}, -1)\nINSERT INTO keyed_events VALUES (now(), :k, 1);\n")
        script.flush()
        with profiler.recording("latency-busy"):
            load = pool.submit(
                pgbench, stage.schema, "--no-vacuum", "--protocol=prepared", f"--client={BUSY_CLIENTS}",
                f"--rate={BUSY_COMMITS_PER_SECOND - COMMITS_PER_SECOND}", f"--time={seconds}", f"--file={script.name}",
            )
            result = sample(stage, query, events=1)
            rate = float(re.findall(r"tps = ([\d.]+)", load.result())[0]) + COMMITS_PER_SECOND
        stage.catch_up(query)
        compare(query, stage.checksum(query), stage.reference()["checksum"])
    return {"wanted_per_second": BUSY_COMMITS_PER_SECOND, "commits_per_second": rate} | result


def measure(partitions: int, profiler: Profiler) -> Json:
    cases = dict.fromkeys([(0, 1), (MANY_KEYS, 1), (MANY_KEYS, partitions)])
    return {"floor": floor(), "states": [with_state(*case, profiler) for case in cases], "busy": busy(profiler)}
