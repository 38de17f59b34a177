"""What a yahoo query costs the writers of its table, against a table with no index or trigger."""

from __future__ import annotations

import random
import re
import statistics
import subprocess
import tempfile
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path

from profiler import Profiler
from stage import Failure, Stage, compare, staged
from workloads import Json, streams

VARIANTS = ["plain", "stopped", "running"]
ROUNDS = 12
COPIES_PER_ROUND = 5  # several commits, so that a running query works while the writer does
ROWS_PER_COPY = 50_000
CLIENTS = 2
COMMITS_PER_CLIENT = 1000
MIXED_SECONDS = 7

Stages = dict[str, Stage]
Write = Callable[[Stage, int], float]  # the seconds that a round takes


@contextmanager
def variants() -> Iterator[Stages]:
    """A table for each variant. At the end, the queries must account for all that was written."""
    with ExitStack() as stack:
        stages = {variant: stack.enter_context(staged("yahoo", variant)) for variant in VARIANTS}
        stopped = stages["stopped"].create_query("query", start=False, trigger="on_commit")
        stages["running"].create_query("query", start=True, trigger="on_commit")
        stages["plain"].settle()
        yield stages
        stages["stopped"].start(stopped)
        for stage in stages.values():
            for query in stage.queries:
                stage.catch_up(query)
                compare(query, stage.checksum(query), stage.reference()["checksum"])


def shuffled_rounds(stages: Stages, write: Write, running: Sequence[str] = ("running",)) -> Json:
    """Each variant's median, over the rounds, of its time against the first variant's in that round."""
    baseline = next(iter(stages))
    seconds: dict[str, list[float]] = {variant: [] for variant in stages}
    shuffler = random.Random(0)
    for number in range(ROUNDS):
        for variant in shuffler.sample(list(stages), len(stages)):
            stage = stages[variant]
            seconds[variant].append(write(stage, number))
            for query in stage.queries if variant in running else []:
                stage.catch_up(query)  # or the next variant would share the cores with it
    return {
        variant: {
            "seconds": statistics.median(times),
            "ratio": statistics.median(each / first for each, first in zip(times, seconds[baseline])),
            "rounds": times,
        }
        for variant, times in seconds.items()
    }


def copy_text(stage: Stage, position: int) -> bytes:
    """The rows of the workload's own generator for one COPY."""
    insert = streams("yahoo")[0]["insert"].format(lo=position * ROWS_PER_COPY, hi=(position + 1) * ROWS_PER_COPY)
    select = insert.removeprefix("INSERT INTO yahoo_events ")
    lines = f"SELECT concat_ws(E'\\t', a, b, c, d, e, f) || E'\\n' AS line FROM ({select}) r (a, b, c, d, e, f)"
    return str(stage.value(f"SELECT string_agg(line, '') FROM ({lines}) l")).encode()


def copier(any_stage: Stage) -> Write:
    texts = [copy_text(any_stage, position) for position in range(ROUNDS * COPIES_PER_ROUND)]

    def write(stage: Stage, number: int) -> float:
        started = time.perf_counter()
        for position in range(number * COPIES_PER_ROUND, (number + 1) * COPIES_PER_ROUND):
            with stage.db.cursor().copy("COPY yahoo_events FROM STDIN") as copy:
                copy.write(texts[position])
        return time.perf_counter() - started

    return write


def bulk(profiler: Profiler) -> Json:
    with variants() as stages:
        write = copier(stages["plain"])
        with profiler.recording("writers-copy"):
            return shuffled_rounds(stages, write)


def pgbench(stages: list[Stage], limit: str, clients: int = CLIENTS) -> list[float]:
    """Mean seconds per single-row commit into each stage's table, all mixed at random in one run."""
    command = ["pgbench", "--no-vacuum", "--protocol=prepared", f"--client={clients}", limit]
    with tempfile.TemporaryDirectory() as folder:
        for stage in stages:
            script = Path(folder, stage.schema)
            script.write_text(
                "\\set ad random(0, 999)\n"
                f"INSERT INTO {stage.schema}.yahoo_events VALUES (now(), 1, 1, :ad, 'banner', 'view');\n"
            )
            command.append(f"--file={script}")
        done = subprocess.run(command, capture_output=True, text=True)
    if done.returncode:
        raise Failure(f"pgbench failed: {done.stderr.strip()}")
    # Several scripts get a line each, after the line for them all.
    means = re.findall(r"latency average = ([\d.]+) ms", done.stdout)[-len(stages):]
    return [float(mean) / 1000 for mean in means]


def single_rows(profiler: Profiler) -> Json:
    with variants() as stages, profiler.recording("writers-commit"):
        plain, stopped = pgbench([stages["plain"], stages["stopped"]], f"--time={MIXED_SECONDS}")
        # In a mixed run a running query would slow the plain table's commits too, and hide its cost.
        rounds = shuffled_rounds(
            {variant: stages[variant] for variant in ("plain", "running")},
            lambda stage, _: pgbench([stage], f"--transactions={COMMITS_PER_CLIENT}")[0],
        )
    return {"stopped": {"seconds": stopped, "ratio": stopped / plain}, **rounds}


def measure(profiler: Profiler) -> Json:
    return {
        "rows_per_round": COPIES_PER_ROUND * ROWS_PER_COPY,
        "copy": bulk(profiler),
        "commit": single_rows(profiler),
    }
