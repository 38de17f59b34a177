"""The results as Markdown tables, with each target and whether it was met."""

from __future__ import annotations

import statistics
from collections.abc import Iterator

from workloads import Json

Row = list[str]

ENGINES = ["ours", "spark", "spark on rocksdb", "flink"]

# How many times as fast as a peer we must be, by workload and by where our run starts.
SPEED_TARGETS: dict[tuple[str, str], dict[str, float]] = {
    ("yahoo", "backlog"): {"spark": 25, "flink": 15},
    ("yahoo", "table"): {"spark": 4, "flink": 2.5},
    ("keyed", "backlog"): {"spark": 6, "flink": 1.5},
    ("hop", "backlog"): {"spark": 15, "flink": 12},
    ("orders", "backlog"): {"spark": 8, "flink": 5},
    ("session", "backlog"): {"spark": 10, "flink": 10},
    ("dedup", "backlog"): {"spark": 4, "flink": 3},
    ("join", "backlog"): {"spark": 20, "flink": 12},
}
PARTITIONS_TARGET = 1.6
ROCKSDB_TARGET = 3
LARGE_STATE_TARGET = 0.5  # the last tenth's speed, against the second's
LATENCY_TARGET = 100
FLOOR_TARGET = 2
BUSY_LATENCY_TARGET = 10
RATE_TOLERANCE = 0.97  # pgbench draws its commits' times at random
MANY_QUERIES_TARGET = 1.05
TPCH_TARGET = 20
NEXMARK_TARGET = 2
PGBENCH_TARGET = 0.8
WRITER_TARGETS = {"copy": 1.40, "commit": 1.10}
MEMORY_TARGETS_MB = {"yahoo": 100}
LEVEL = 1.25  # the most that memory may grow at ten times the rows, or anything over a long run


def verdict(target: str, met: bool) -> str:
    return f"{target}: {'met' if met else 'MISSED'}"


def times(ratio: float) -> str:
    return f"{ratio:.2f}x" + (" (a loss)" if ratio < 1 else "")


def speed(rows: int, seconds: float) -> str:
    return f"{seconds:.2f} ({rows / seconds / 1e6:.2f})"


def throughput(results: Json) -> Iterator[Row]:
    yield ["workload", "from", "ours, s (M rows/s)", "Spark", "Flink", "one-shot SQL", "vs Spark", "vs Flink", "target"]
    for name, ours in results["ours"].items():
        for start in (start for start in ("backlog", "table") if start in ours):
            seconds, rows = ours[start]["seconds"], ours["rows"]
            peers = {peer: results[peer].get(name, {}).get("seconds") for peer in ("spark", "flink")}
            targets = [
                verdict(f"{least}x {peer.title()}", peers[peer] / seconds >= least)
                for peer, least in SPEED_TARGETS.get((name, start), {}).items()
                if peers[peer]
            ]
            yield [
                name,
                start,
                speed(rows, seconds),
                *(speed(rows, theirs) if theirs else "" for theirs in peers.values()),
                speed(rows, ours["reference"]["seconds"]),
                *(times(theirs / seconds) if theirs else "" for theirs in peers.values()),
                "; ".join(targets),
            ]


def limits(results: Json) -> Iterator[Row]:
    yield ["from a backlog", "ours, s", "bare loop on one core, s", "bare sink write, s", "inserts", "updates",
           "limit, s", "ours over the limit", "trimming afterwards, s"]
    cores = min(results["partitions"], results["cores"])
    for name, ours in results["ours"].items():
        if bare := ours.get("limits"):
            seconds, loop, sink = ours["backlog"]["seconds"], bare["loop_seconds"], bare["sink_seconds"]
            limit = max(sink, (loop + sink) / cores)  # one process writes, and all can read
            yield [name, f"{seconds:.2f}", f"{loop:.3f}", f"{sink:.3f}", f"{bare['inserts']:,}", f"{bare['updates']:,}",
                   f"{limit:.3f}", f"{seconds / limit:.2f}x", f"{ours['trimming_seconds']:.2f}"]


def partitions(results: Json) -> Iterator[Row]:
    yield ["partitions", "one, s", "two, s", "ratio", "target"]
    for ours in results["ours"].values():
        for label, run in ours.get("partitions", {}).items():
            ratio = run["one_seconds"] / run["two_seconds"]
            yield [label, f"{run['one_seconds']:.2f}", f"{run['two_seconds']:.2f}", times(ratio),
                   verdict(f"{PARTITIONS_TARGET}x", ratio >= PARTITIONS_TARGET)]


def latency(results: Json) -> Iterator[Row]:
    yield ["commit to visible result", "median, ms", "p99, ms", "over the floor", "vs Spark's median", "target"]
    measured, spark = results["ours"].get("latency", {}), results["spark"].get("latency")

    def figures(run: Json) -> Row:
        return [f"{run['p50_ms']:.2f}", f"{run['p99_ms']:.2f}"]

    if "floor" in measured:
        yield ["the floor: two worker transactions", *figures(measured["floor"]), "", "", ""]
    for ours in measured.get("states", []):
        over_floor = ours["p50_ms"] / measured["floor"]["p50_ms"]
        against, targets = "", [verdict(f"within {FLOOR_TARGET}x the floor", over_floor <= FLOOR_TARGET)]
        if spark:
            ratio = spark["p50_ms"] / ours["p50_ms"]
            against = times(ratio)
            targets.append(verdict(f"{LATENCY_TARGET}x Spark", ratio >= LATENCY_TARGET))
        yield [f"ours, {ours['keys']:,} keys in state, partitions = {ours['partitions']}", *figures(ours),
               f"{over_floor:.2f}x", against, "; ".join(targets)]
    if busy := measured.get("busy"):
        against, wanted = "", busy["wanted_per_second"]
        targets = [verdict(f"{wanted:,} a second", busy["commits_per_second"] >= RATE_TOLERANCE * wanted)]
        if spark:
            ratio = spark["p50_ms"] / busy["p99_ms"]
            against = f"{times(ratio)}, by p99"
            targets.append(verdict(f"{BUSY_LATENCY_TARGET}x Spark", ratio >= BUSY_LATENCY_TARGET))
        yield [f"ours, {busy['commits_per_second']:,.0f} commits a second", *figures(busy), "", against,
               "; ".join(targets)]
    if spark:
        yield ["Spark, small state, no sink", str(spark["p50_ms"]), str(spark["p99_ms"]), "", "", ""]


def writers(results: Json) -> Iterator[Row]:
    yield ["cost to writers", "no trigger", "query stopped", "query running", "target, stopped"]
    ours = results["ours"].get("writers", {})
    for kind, most in WRITER_TARGETS.items():
        if kind not in ours:
            continue
        plain, stopped, running = (ours[kind][variant] for variant in ("plain", "stopped", "running"))
        if kind == "copy":
            baseline = ["COPY", f"{ours['rows_per_round'] / plain['seconds'] / 1e6:.2f} M rows/s"]
        else:
            baseline = ["single-row commits", f"{plain['seconds'] * 1000:.3f} ms"]
        extra = [f"{variant['ratio'] - 1:+.1%}" for variant in (stopped, running)]
        yield [*baseline, *extra, verdict(f"{most - 1:+.0%}", stopped["ratio"] <= most)]


def many_queries(results: Json) -> Iterator[Row]:
    yield ["ten queries against one", "COPY", "single-row commits", "target"]
    ours = results["ours"].get("many_queries", {})
    for state in (state for state in ("stopped", "running") if state in ours):
        ratios = [ours[state][kind]["ratio"] for kind in ("copy", "commit")]
        yield [state, *(f"{ratio - 1:+.1%}" for ratio in ratios),
               verdict(f"{MANY_QUERIES_TARGET - 1:+.0%}", max(ratios) <= MANY_QUERIES_TARGET)]


def pgbench(results: Json) -> Iterator[Row]:
    yield ["writers of a maintained query", "no query", "with the query", "ratio", "target"]
    ours = results["ours"].get("pgbench", {})
    if "standard" not in ours:
        return
    for kind, label, factor in (
        ("standard", "pgbench, commits a second", 1),
        ("unread_single", "UPDATE of an unread column, one row, microseconds", 1e6),
        ("unread_bulk", "the same, 100,000 rows, ms", 1e3),
    ):
        ratio = ours[kind]["ratio"]
        target = verdict(f"{PGBENCH_TARGET:.0%}", ratio >= PGBENCH_TARGET) if kind == "standard" else ""
        figures = [f"{ours[kind][variant] * factor:,.0f}" for variant in ("plain", "maintained")]
        yield [label, *figures, f"{ratio:.0%}", target]


def memory(results: Json) -> Iterator[Row]:
    yield ["worker's peak private memory", "a tenth of the rows, MB", "all rows, MB", "target"]
    for name, ours in results["ours"].items():
        if "memory" not in ours:
            continue
        tenth, whole = ours["memory"]["tenth_mb"], ours["memory"]["all_mb"]
        targets = [verdict(f"level, within {LEVEL - 1:.0%}", whole <= LEVEL * tenth)]
        if most := MEMORY_TARGETS_MB.get(name):
            targets.append(verdict(f"under {most} MB", max(tenth, whole) < most))
        yield [name, f"{tenth:.1f}", f"{whole:.1f}", "; ".join(targets)]


def bad_rows(results: Json) -> Iterator[Row]:
    yield ["bad rows fail", "on_error", "rows", "bad rows", "the batch, ms"]
    for run in results["ours"].get("bad_rows", {}).get("runs", []):
        counts = [f"{run['rows']:,}", f"{run['bad_rows']:,}"]
        yield [run["fault"], run["on_error"], *counts, f"{run['seconds'] * 1000:.1f}"]


def hot_key(results: Json) -> Iterator[Row]:
    yield ["one hot key", "rows in state", "the batch that adds them, s", "a later batch of 1,000 rows, ms"]
    for name, runs in results["ours"].get("hot_key", {}).get("cases", {}).items():
        for run in runs:
            yield [name, f"{run['rows']:,}", f"{run['fill_seconds']:.2f}", f"{run['later_seconds'] * 1000:.1f}"]


def way_out(results: Json) -> Iterator[Row]:
    steps = {
        "writer": "writer", "sender_none": "sender: no row passes", "sender_quarter": "a quarter",
        "sender_all": "no filter", "apply": "apply", "apply_captured": "with capture", "query": "query",
    }
    yield ["microseconds a row, by rows in a transaction", *steps.values()]
    for size, run in results["ours"].get("scale_out", {}).get("out", {}).items():
        yield [size, *(f"{run[step]:.2f}" for step in steps)]


def way_back(results: Json) -> Iterator[Row]:
    yield ["microseconds an updated result, where the copy has", "sender", "apply", "second stage"]
    for name, run in results["ours"].get("scale_out", {}).get("back", {}).items():
        yield [name, *(f"{run[step]:.1f}" if step in run else "" for step in ("sender", "apply", "merge"))]


def tpch(results: Json) -> Iterator[Row]:
    yield ["TPC-H", "first batch, s", "entries", "memory, MB", "a change, ms", "REFRESH, ms", "sooner by", "target"]
    ratios = []
    for name, run in results["ours"].get("tpch", {}).get("queries", {}).items():
        if "ratio" not in run:
            yield [name, *[""] * 6, f"refused: {run['refused']}" if "refused" in run else "FAILED"]
            continue
        ratios.append(run["ratio"])
        state = [f"{run['first_seconds']:.1f}", f"{run['entries']:,}", f"{run['memory_mb']:.0f}"]
        spans = [f"{run[key] * 1000:.1f}" for key in ("change_seconds", "refresh_seconds")]
        yield [name, *state, *spans, times(run["ratio"]), ""]
    if ratios:
        median = statistics.median(ratios)
        yield [f"median of {len(ratios)}", *[""] * 5, times(median), verdict(f"{TPCH_TARGET}x", median >= TPCH_TARGET)]


def nexmark(results: Json) -> Iterator[Row]:
    yield ["Nexmark", "state", "result rows", "ours, s (M events/s)", "Flink", "vs Flink", "bulk insert, s",
           "of its rate", "target"]
    ours = results["ours"].get("nexmark", {})
    stateful_ratios = []
    for name, run in ours.get("queries", {}).items():
        if "seconds" not in run:
            yield [name, *[""] * 7, "FAILED"]
            continue
        seconds, flink = run["seconds"], results["flink"].get(name, {})
        against = ["cannot run it" if "unsupported" in flink else "", ""]
        if theirs := flink.get("seconds"):
            against = [speed(ours["events"], theirs), times(theirs / seconds)]
            if run["stateful"]:
                stateful_ratios.append(theirs / seconds)
        bulk = run.get("bulk_seconds")
        yield [name, "yes" if run["stateful"] else "", f"{run['result_rows']:,}", speed(ours["events"], seconds),
               *against, *([f"{bulk:.2f}", f"{bulk / seconds:.0%}"] if bulk else ["", ""]), ""]
    if stateful_ratios:
        mean = statistics.geometric_mean(stateful_ratios)
        yield [f"geometric mean of {len(stateful_ratios)}", "yes", "", "", "", times(mean), "", "",
               verdict(f"{NEXMARK_TARGET}x", mean >= NEXMARK_TARGET)]


def restart(run: Json) -> str:
    without_files = f" ({run['rebuild_seconds']:.2f})" if "rebuild_seconds" in run else ""
    return f"{run['restart_seconds']:.2f}{without_files}"


def providers(results: Json) -> Iterator[Row]:
    yield ["workload", "provider", "s (M rows/s)", "entries", "peak MB", "restart, s (without files)",
           "Spark on RocksDB", "vs Spark", "target"]
    for ours in results["ours"].values():
        for label, run in ours.get("variants", {}).items():
            against = ["", "", ""]
            if theirs := results["spark on rocksdb"].get(ours["workload"], {}).get("seconds"):
                ratio = theirs / run["seconds"]
                target = verdict(f"{ROCKSDB_TARGET}x", ratio >= ROCKSDB_TARGET) if label == "rocksdb" else ""
                against = [speed(ours["rows"], theirs), times(ratio), target]
            figures = [speed(ours["rows"], run["seconds"]), f"{run['entries']:,}", f"{run['peak_mb']:.0f}"]
            yield [ours["workload"], label, *figures, restart(run), *against]


def large_state(results: Json) -> Iterator[Row]:
    yield ["large state", "s (M keys/s)", "second tenth, s", "last, s", "longest batch, s", "peak MB",
           "restart, s (without files)", "target"]
    ours = results["ours"].get("large_state", {})
    for provider, run in ours.get("providers", {}).items():
        tenths = run["tenths_seconds"]
        targets = [
            verdict(f"{LARGE_STATE_TARGET}x the second", tenths[1] / tenths[-1] >= LARGE_STATE_TARGET),
            verdict(f"under {ours['limit_mb']} MB", run["peak_mb"] < ours["limit_mb"]),
        ]
        seconds = [f"{value:.1f}" for value in (tenths[1], tenths[-1], run["longest_batch_seconds"])]
        yield [f"{provider}, {ours['keys']:,} keys", speed(ours["keys"], sum(tenths)), *seconds,
               f"{run['peak_mb']:.0f}", restart(run), "; ".join(targets)]


def growth(stretches: list[Json], key: str) -> str:
    """From the first stretch to the last."""
    first, last = stretches[0][key], stretches[-1][key]
    return f"{first:.2f} to {last:.2f}, " + verdict("level", last <= LEVEL * first)


def old_snapshot(results: Json) -> Iterator[Row]:
    yield ["old snapshot", "batches", "ms a batch", "worker's CPU ms", "buffer accesses", "MB after its release"]
    for name, run in results["ours"].get("endurance", {}).get("snapshot", {}).items():
        costs = [growth(run["held"], key) for key in ("batch_ms", "cpu_ms", "buffers")]
        yield [name, f"{run['batches']:,}", *costs, growth(run["released"], "tables_mb")]


def long_run(results: Json) -> Iterator[Row]:
    yield ["a long run's batches", "worker's private MB", "worker's CPU ms a batch"]
    if run := results["ours"].get("endurance", {}).get("long_run"):
        yield [f"{run['batches']:,}", *(growth(run["stretches"], key) for key in ("worker_mb", "cpu_ms"))]


def table(rows: list[Row]) -> str:
    widths = [max(map(len, column)) for column in zip(*rows)]
    rows = [rows[0], ["-" * width for width in widths], *rows[1:]]
    return "\n".join("| " + " | ".join(map(str.ljust, row, widths)) + " |" for row in rows)


def notes(results: Json, key: str) -> list[str]:
    return [
        f"{engine}, {name}: {result[key]}"
        for engine in ENGINES
        for name, result in results[engine].items()
        if key in result
    ]


def render(results: Json) -> str:
    sections = (throughput, limits, partitions, latency, writers, many_queries, pgbench, memory, bad_rows, hot_key,
                tpch, nexmark, providers, large_state, old_snapshot, long_run, way_out, way_back)
    tables = [list(section(results)) for section in sections]
    lines = [f"FAILED: {note}" for note in notes(results, "error")]
    if results["scale"] != 1:
        lines.append(f"The scale is {results['scale']}; the targets are meant for scale 1.")
    return "\n\n".join([*(table(rows) for rows in tables if len(rows) > 1), "\n".join(lines)]).strip()
