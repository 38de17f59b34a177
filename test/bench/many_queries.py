"""What ten queries on a table cost its writers, against one."""

from __future__ import annotations

from contextlib import ExitStack

import writers
from profiler import Profiler
from stage import Stage, compare, staged
from tpcb import own_core
from workloads import Json

COUNTS = {"one": 1, "ten": 10}


def one_client(stage: Stage, _: int) -> float:
    return writers.pgbench([stage], f"--transactions={writers.COMMITS_PER_CLIENT}", clients=1)[0]


def measure(profiler: Profiler) -> Json:
    with ExitStack() as stack:
        stages = {label: stack.enter_context(staged("yahoo", label)) for label in COUNTS}
        for label, stage in stages.items():
            for number in range(COUNTS[label]):
                stage.create_query(f"query_{number}", start=False, trigger="on_commit")
        copy = writers.copier(stages["one"])
        stages["one"].settle()

        with profiler.recording("many-stopped"):
            one, ten = writers.pgbench(list(stages.values()), f"--time={writers.MIXED_SECONDS}")
            stopped = {"copy": writers.shuffled_rounds(stages, copy)["ten"], "commit": {"ratio": ten / one}}

        workers = []
        for stage in stages.values():
            for query in stage.queries:
                stage.start(query)
                stage.catch_up(query)
                workers.append(stage.value("SELECT pid FROM streaming.queries WHERE name = %s", query))
        with own_core(workers), profiler.recording("many-running"):
            running = {
                kind: writers.shuffled_rounds(stages, write, running=list(stages))["ten"]
                for kind, write in (("copy", copy), ("commit", one_client))
            }

        for stage in stages.values():
            expected = stage.reference()["checksum"]
            for query in stage.queries:
                compare(query, stage.checksum(query), expected)
    return {"stopped": stopped, "running": running}
