"""One partition against two, on yahoo's backlog: with its own query, and with one whose filter has no kernel."""

from __future__ import annotations

import statistics

from profiler import Profiler
from stage import Stage, compare
from workloads import Json

WORKLOAD = "yahoo"
COUNTS = [1, 2]
ROUNDS = 3

FILTER = "WHERE event_type = 'view'"
FILTERS = {"yahoo": FILTER, "no kernel": f"{FILTER} AND md5(ad_id::text) < '8'"}

# By filter and number of partitions, a query for each round.
Queries = dict[str, dict[int, list[str]]]


def create_queries(stage: Stage, batch_scale: float) -> Queries:
    """To be called before the load. They read no other column than the workload does."""
    return {
        label: {
            count: [
                stage.create_query(
                    f"{label.replace(' ', '_')}_{count}_{number}", start=False, batch_scale=batch_scale,
                    options={"partitions": count},
                    select=stage.workload["create_query"]["query"].replace(FILTER, condition),
                )
                for number in range(ROUNDS)
            ]
            for count in COUNTS
        }
        for label, condition in FILTERS.items()
    }


def measure(stage: Stage, queries: Queries, profiler: Profiler) -> Json:
    """Another query must be waiting, so that none of these pays for trimming the change log."""
    result = {}
    for label, by_count in queries.items():
        expected = stage.reference(stage.workload["reference"].replace(FILTER, FILTERS[label]))["checksum"]
        times: dict[int, list[float]] = {count: [] for count in COUNTS}
        for number in range(ROUNDS):
            for count in COUNTS:
                query = by_count[count][number]
                with profiler.recording(query):
                    times[count].append(stage.drain_seconds(query))
                compare(query, stage.checksum(query), expected)
                stage.drop(query)
        one, two = (statistics.median(times[count]) for count in COUNTS)
        result[label] = {"one_seconds": one, "two_seconds": two, "runs": times}
    return result
