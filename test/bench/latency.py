"""Time from a writer's commit to the first read, on another connection, that sees its result."""

from __future__ import annotations

import statistics
import time
from collections import deque

from profiler import Profiler
from stage import Failure, Stage, compare, connect, staged
from workloads import Json

COMMITS_PER_SECOND = 50
UNTIMED = 50
SAMPLES = 500
MANY_KEYS = 1_000_000
PAUSE_S = 0.0001  # between reads: a reader that never sleeps takes a core from the worker
GIVE_UP_S = 30


def sample(stage: Stage, sink: str, events: int) -> list[float]:
    """Milliseconds until each of many keys, given one more row, shows `events` in the sink.

    Commits keep to their schedule while results are outstanding, so a stall counts against every commit in it.
    """
    commits = UNTIMED + SAMPLES
    keys = deque(position * (MANY_KEYS // commits) for position in range(commits))
    outstanding: deque[tuple[int, float]] = deque()
    milliseconds = []
    read = f"SELECT events FROM {sink} WHERE k = %s::bigint"
    with connect(stage.schema) as reader:
        reader.execute("SET enable_seqscan = off")  # the plan is kept, and the sink may be empty when it is made
        due = time.perf_counter()
        while keys or outstanding:
            if keys and time.perf_counter() >= due:
                key = keys.popleft()
                stage.db.execute("INSERT INTO keyed_events VALUES (now(), %s::bigint, 1)", [key], prepare=True)
                outstanding.append((key, time.perf_counter()))
                due += 1 / COMMITS_PER_SECOND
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
    return milliseconds[UNTIMED:]


def with_state(keys: int, profiler: Profiler) -> Json:
    with staged("keyed", "latency") as stage:
        query = stage.create_query("live", start=True, trigger="on_commit")
        stage.db.execute(f"INSERT INTO keyed_events SELECT now(), k, 1 FROM generate_series(0, {keys} - 1) k")
        stage.catch_up(query)
        stage.settle()
        with profiler.recording(f"latency-{keys}-keys"):
            milliseconds = sample(stage, query, events=2 if keys else 1)
        compare(query, stage.checksum(query), stage.reference()["checksum"])
    percentiles = statistics.quantiles(milliseconds, n=100, method="inclusive")
    return {"keys": keys, "samples": SAMPLES, "p50_ms": percentiles[49], "p99_ms": percentiles[98]}


def measure(profiler: Profiler) -> Json:
    return {"states": [with_state(keys, profiler) for keys in (0, MANY_KEYS)]}
