#!/usr/bin/env python3
"""Run workloads of workloads.json on Flink SQL in streaming mode and print a JSON line for each.

Python only submits the job: every operator runs in the JVM.
"""

from __future__ import annotations

import argparse
import json
import os
import re
import statistics
import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from pyflink.common import Configuration, Types, WatermarkStrategy
from pyflink.datastream import DataStream, StreamExecutionEnvironment
from pyflink.datastream.connectors.number_seq import NumberSequenceSource
from pyflink.java_gateway import get_gateway
from pyflink.table import Schema, StreamTableEnvironment, Table, TableDescriptor

from workloads import CORES, SPEC, Json, sample_scale

WARM_UP_SCALE = 0.2
PRIME = 2147483647

SETTINGS = {
    "parallelism.default": str(CORES),
    "rest.address": "127.0.0.1",
    "rest.bind-address": "127.0.0.1",
    "jobmanager.rpc.address": "127.0.0.1",
    "jobmanager.bind-host": "127.0.0.1",
    "taskmanager.host": "127.0.0.1",
    "taskmanager.bind-host": "127.0.0.1",
    "web.submit.enable": "false",
    "web.cancel.enable": "false",
    "restart-strategy.type": "none",
    "state.backend.type": "hashmap",
    "execution.checkpointing.interval": "5 s",
    "execution.checkpointing.min-pause": "5 s",
    "pipeline.object-reuse": "true",
    "pipeline.auto-watermark-interval": "50 ms",
    "table.local-time-zone": "UTC",
    "table.exec.mini-batch.enabled": "true",
    "table.exec.mini-batch.allow-latency": "1 s",
    "table.exec.mini-batch.size": "500000",
}

QUERIES = {
    # Flink ships no lookup source for a static table, and a regular join would keep every event
    # in state. It is spared the join: the campaign comes from yahoo_ads's own formula.
    "yahoo": """
        WITH joined AS (
            SELECT ts, ad_id % 100 AS campaign_id FROM yahoo_events WHERE event_type = 'view')
        SELECT window_start, campaign_id, count(*) AS `views`
        FROM TUMBLE(TABLE joined, DESCRIPTOR(ts), INTERVAL '10' SECOND)
        GROUP BY window_start, window_end, campaign_id""",
    "keyed": """
        SELECT k, count(*) AS events, sum(v) AS total, max(v) AS largest
        FROM keyed_events GROUP BY k""",
    "hop": """
        SELECT window_start, window_end, k, count(*) AS events, sum(v) AS total
        FROM HOP(TABLE hop_events, DESCRIPTOR(ts), INTERVAL '2' SECOND, INTERVAL '10' SECOND)
        GROUP BY window_start, window_end, k""",
    "orders": """
        WITH paid AS (
            SELECT ts, store, JSON_VALUE(details, '$.channel') AS channel, amount
            FROM orders_events WHERE JSON_VALUE(details, '$.status') = 'paid')
        SELECT window_start, store, channel,
               count(*) AS orders, sum(amount) AS revenue, max(amount) AS top_amount
        FROM TUMBLE(TABLE paid, DESCRIPTOR(ts), INTERVAL '10' SECOND)
        GROUP BY window_start, window_end, store, channel""",
    "session": """
        SELECT window_start, window_end, user_id, count(*) AS events
        FROM SESSION(
            TABLE session_events PARTITION BY user_id, DESCRIPTOR(ts), INTERVAL '20' SECOND)
        GROUP BY window_start, window_end, user_id""",
    # Per window, because Flink's plain deduplication expires state by the clock, not by watermark.
    "dedup": """
        SELECT id, ts, v FROM (
            SELECT *, ROW_NUMBER() OVER (
                PARTITION BY window_start, window_end, id, ts ORDER BY ts) AS arrival
            FROM TUMBLE(TABLE dedup_events, DESCRIPTOR(ts), INTERVAL '1' SECOND))
        WHERE arrival = 1""",
    "join": """
        SELECT i.id, i.ad_id, i.ts AS impression_ts, CAST(c.ts AS TIMESTAMP(3)) AS click_ts, c.cost
        FROM join_impressions i JOIN join_clicks c
          ON c.impression_id = i.id AND c.ts BETWEEN i.ts AND i.ts + INTERVAL '10' SECOND""",
}

# The integers that the `checksum` queries make of text and numeric columns.
AS_INTEGER = {
    "store": "CAST(SUBSTRING(store FROM 7) AS BIGINT)",
    "channel": "ASCII(channel) * 100 + CHAR_LENGTH(channel)",
    "revenue": "CAST(revenue * 100 AS BIGINT)",
    "top_amount": "CAST(top_amount * 100 AS BIGINT)",
}


def with_bigints(sql: str) -> str:
    """A remainder takes its divisor's type, so plain literals would make products overflow."""
    return re.sub(r"\b\d+\b", r"CAST(\g<0> AS BIGINT)", sql)


def row_number_sql(rows: int) -> str:
    """A row's number as an expression over f0, the sequence number.

    Each subtask gets a contiguous share of the sequence. Dealing the rows out in turn instead
    moves all subtasks through event time together, like the partitions of a topic.
    """
    share = rows // CORES
    return f"f0 % {share} * {CORES} + f0 / {share}"


def column_sql(table: Json, column: Json, rows: int) -> str:
    sql: str = column["value"]
    for variable, definition in ("h", SPEC["hash"]), ("n", table["n"]), ("i", row_number_sql(rows)):
        sql = re.sub(rf"\b{variable}\b", f"({definition})", sql)
    sql = with_bigints(sql)
    if column["type"] == "timestamptz":
        return f"TO_TIMESTAMP_LTZ({sql}, 3)"
    if column["type"] == "numeric(12,2)":
        return f"CAST(CAST({sql} AS DECIMAL(12, 0)) * 0.01 AS DECIMAL(12, 2))"
    return f"CAST({sql} AS STRING)" if column["type"] in ("text", "jsonb") else sql


def environment(settings: Json) -> tuple[StreamExecutionEnvironment, StreamTableEnvironment]:
    configuration = Configuration()
    for key, value in settings.items():
        configuration.set_string(key, value)
    streams = StreamExecutionEnvironment.get_execution_environment(configuration)
    return streams, StreamTableEnvironment.create(streams)


def sequence(streams: StreamExecutionEnvironment, name: str, rows: int) -> DataStream:
    return streams.from_source(NumberSequenceSource(0, rows - 1), WatermarkStrategy.no_watermarks(), name, Types.LONG())


def prepare(name: str, scale: float, settings: Json) -> tuple[StreamTableEnvironment, int]:
    """An environment with the workload's streams as views, and their number of rows."""
    streams, env = environment(settings)
    workload = SPEC["workloads"][name]
    tables = {table["name"]: table for table in workload["tables"]}
    total = 0
    for source in workload["create_query"]["sources"]:
        table = tables[source["relation"]]
        rows = round(table["rows"] * scale)
        schema = Schema.new_builder()
        for column_name, column in table["columns"].items():
            schema.column_by_expression(column_name, column_sql(table, column, rows))
        if event_time := source.get("event_time"):
            seconds = source["delay"].removesuffix(" seconds")
            schema.watermark(event_time, f"{event_time} - INTERVAL '{seconds}' SECOND")
        numbers = sequence(streams, table["name"], rows)
        env.create_temporary_view(table["name"], env.from_data_stream(numbers, schema.build()))
        total += rows
    return env, total


def seconds_to_discard(result: Table) -> float:
    """The job's own run time: no JVM start, planning or cluster start."""
    job = result.execute_insert(TableDescriptor.for_connector("blackhole").build()).get_job_client()
    return float(job.get_job_execution_result().result().get_net_runtime()) / 1000


def drain(name: str, scale: float, settings: Json) -> tuple[int, float]:
    env, rows = prepare(name, scale, settings)
    return rows, seconds_to_discard(env.sql_query(QUERIES[name]))


def peak_resident_mb() -> int:
    """The JVM's greatest resident size so far."""
    pid = get_gateway().jvm.java.lang.ProcessHandle.current().pid()
    return int(Path(f"/proc/{pid}/status").read_text().split("VmHWM:")[1].split()[0]) // 1024


def throughput(job: Callable[[float], tuple[int, float]], runs: int) -> Json:
    """`job` takes a share of the full size, and gives its rows and seconds."""
    job(WARM_UP_SCALE)
    counts, times = zip(*(job(1) for _ in range(runs)))
    seconds = statistics.median(times)
    return {
        "rows": counts[0],
        "seconds": round(seconds, 3),
        "rows_per_second": round(counts[0] / seconds),
        "runs": times,
        "peak_resident_mb": peak_resident_mb(),
    }


def last_row(env: StreamTableEnvironment, sql: str) -> list[Any]:
    with env.execute_sql(sql).collect() as changes:
        return list(list(changes)[-1])


def epoch_ms(column: str) -> str:
    text = f"CAST({column} AS STRING)"
    return f"(UNIX_TIMESTAMP({text}) * 1000 + CAST(SUBSTRING({text} FROM 21) AS BIGINT))"


def checksum(name: str, scale: float, settings: Json) -> str:
    """What the workload's `checksum` query would give on a sink table fed by this stream."""
    workload = SPEC["workloads"][name]
    env, _ = prepare(name, scale, settings)
    final = "TRUE"
    if name in ("hop", "session"):
        # A bounded source ends by closing every window; keep those the last watermark closes.
        source = workload["create_query"]["sources"][0]
        (latest,) = last_row(env, f"SELECT {epoch_ms('max(ts)')} FROM {source['relation']}")
        delay = 1000 * int(source["delay"].removesuffix(" seconds"))
        final = f"{epoch_ms('window_end')} <= {latest - delay}"
    x, prime = "0", with_bigints(str(PRIME))
    for column in workload["result_columns"]:
        is_time = column.endswith(("ts", "_start", "_end")) and column != "events"
        value = epoch_ms(column) if is_time else AS_INTEGER.get(column, f"`{column}`")
        x = f"({x} * 1000003 + {value}) % {prime}"
    env.create_temporary_view("answer", env.sql_query(QUERIES[name]))
    hashes = f"SELECT {x} AS x FROM answer WHERE {final}"
    count, total = last_row(env, f"SELECT count(*), sum(x * x % {prime}) FROM ({hashes})")
    return f"{count}:{total or 0}"


def common_options(description: str | None) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("--runs", type=int, default=3, help="timed runs; the median is reported")
    parser.add_argument("--heap", default="8g")
    parser.add_argument("--conf", action="append", default=[], metavar="KEY=VALUE")
    return parser


@contextmanager
def scratch_settings(defaults: Json, args: argparse.Namespace) -> Iterator[Json]:
    """The jobs' settings. The JVM that starts meanwhile keeps its files in a temporary directory."""
    with tempfile.TemporaryDirectory(prefix="flink_peer.") as scratch:
        os.environ["FLINK_LOG_DIR"] = scratch
        os.environ["JVM_ARGS"] = (
            f"-Xms{args.heap} -Xmx{args.heap} -XX:+UseParallelGC -XX:+UseTransparentHugePages"
            f" -Djava.io.tmpdir={scratch}"
        )
        settings = {**defaults, "execution.checkpointing.dir": Path(scratch, "state").as_uri()}
        settings.update(each.split("=", 1) for each in args.conf)
        yield settings


def main() -> None:
    parser = common_options(__doc__)
    parser.add_argument("--workload", nargs="+", choices=SPEC["workloads"], required=True)
    parser.add_argument("--scale", type=float, default=1.0, help="multiplies the row counts")
    parser.add_argument("--checksum", action="store_true", help="add the checksum of a small, untimed run")
    args = parser.parse_args()

    with scratch_settings(SETTINGS, args) as settings:
        for name in args.workload:
            report: Json = {"engine": "flink", "workload": name, "scale": args.scale}
            if args.checksum:
                report["checksum"] = checksum(name, sample_scale(name, args.scale), settings)
            report |= throughput(lambda share: drain(name, args.scale * share, settings), args.runs)
            print(json.dumps(report), flush=True)


if __name__ == "__main__":
    main()
