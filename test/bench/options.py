"""The benchmark's command line."""

from __future__ import annotations

import argparse
from pathlib import Path

from environments import CACHE
from workloads import CORES, WORKLOADS

MEASURES = ["backlog", "table", "limits", "partitions", "memory", "latency", "writers", "many_queries"]
OTHER_MEASURES = [
    "pgbench", "bad_rows", "hot_key", "providers", "nexmark", "endurance", "large_state", "tpch", "scale_out",
]
PROVIDERS = ["memory", "btree", "rocksdb"]


def parse() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        prog="test/bench/run", description="Time the extension beside Spark and Flink, on a scratch server."
    )
    add = parser.add_argument
    add("--workloads", nargs="+", choices=WORKLOADS, default=list(WORKLOADS), help="default: all")
    add("--measures", nargs="+", choices=MEASURES + OTHER_MEASURES, default=MEASURES,
        help=f"default: {' '.join(MEASURES)}")
    add("--partitions", type=int, default=CORES, metavar="N", help="for backlog and table (default: %(default)s)")
    add("--queries", nargs="+", type=int, choices=range(23), default=range(23), metavar="N",
        help="for the measures nexmark and tpch (default: all)")
    add("--providers", nargs="+", choices=PROVIDERS, default=PROVIDERS,
        help="for the measures providers and large_state (default: all)")
    add("--peers", nargs="+", choices=["spark", "flink", "none"], default=["spark", "flink"], help="default: both")
    add("--runs", type=int, default=1, help="timed runs of each workload; the median is reported (default: 1)")
    add("--scale", type=float, default=1.0, help="multiplies the counts of rows and batches (default: 1)")
    add("--json", type=Path, default=CACHE / "results.json", metavar="FILE", help="default: %(default)s")
    add("--perf", type=Path, metavar="DIR", help="profile the server during each timed part, into DIR")
    add("--perf-options", default="", metavar="TEXT", help="for perf record, as in --perf-options='-g -F 499'")
    add("-c", dest="settings", action="append", default=[], metavar="NAME=VALUE", help="a server setting")
    args = parser.parse_args()

    if args.runs < 1 or args.partitions < 1 or not args.scale > 0:
        parser.error("--runs, --partitions and --scale must be above zero")
    if "limits" in args.measures and "backlog" not in args.measures:
        parser.error("the measure limits goes with backlog")
    if "scale_out" in args.measures and len(set(args.measures)) > 1:
        parser.error("the measure scale_out goes alone, since it changes wal_level")
    if "none" in args.peers and len(args.peers) > 1:
        parser.error("--peers none goes with no other peer")
    args.workloads = list(dict.fromkeys(args.workloads))
    args.throughput = "backlog" in args.measures or "table" in args.measures
    with_spark = args.throughput or "latency" in args.measures or "providers" in args.measures
    compared = {"spark": with_spark, "flink": args.throughput or "nexmark" in args.measures}
    args.peers = [peer for peer in compared if peer in args.peers and compared[peer]]
    return args
