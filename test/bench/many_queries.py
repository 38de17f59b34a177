"""What ten queries on a table cost its writers, against one."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

import writers
from profiler import Profiler
from stage import Stage, compare, staged
from tpcb import own_core
from workloads import Json

COUNTS = {"one": 1, "ten": 10}


def one_client(stage: Stage, _: int) -> float:
    return writers.pgbench([stage], f"--transactions={writers.COMMITS_PER_CLIENT}", clients=1)[0]


@contextmanager
def tables(*, start: bool) -> Iterator[writers.Stages]:
    """At the end, each query must account for all that was written. COPY goes first, or its rows would be late."""
    with ExitStack() as stack:
        stages = {label: stack.enter_context(staged("yahoo", label)) for label in COUNTS}
        for label, stage in stages.items():
            for number in range(COUNTS[label]):
                query = stage.create_query(f"query_{number}", start=start, trigger="on_commit")
                if start:
                    stage.catch_up(query)
        stages["one"].settle()
        yield stages
        for stage in stages.values():
            expected = stage.reference()["checksum"]
            for query in stage.queries:
                if not start:
                    stage.start(query)
                stage.catch_up(query)
                compare(query, stage.checksum(query), expected)


def measure(profiler: Profiler) -> Json:
    with tables(start=False) as stages:
        copy = writers.copier(stages["one"])
        with profiler.recording("many-stopped"):
            stopped = {"copy": writers.shuffled_rounds(stages, copy)["ten"]}
            one, ten = writers.pgbench(list(stages.values()), f"--time={writers.MIXED_SECONDS}")
            stopped["commit"] = {"seconds": ten, "ratio": ten / one}

    with tables(start=True) as stages:
        workers = stages["one"].value("SELECT array_agg(pid) FROM streaming.queries WHERE pid IS NOT NULL")
        with own_core(workers), profiler.recording("many-running"):
            running = {
                kind: writers.shuffled_rounds(stages, write, running=list(stages))["ten"]
                for kind, write in (("copy", copy), ("commit", one_client))
            }
    return {"stopped": stopped, "running": running}
