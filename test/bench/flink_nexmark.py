#!/usr/bin/env python3
"""Run Nexmark's queries on Flink SQL, over the events of generator.json, and print a JSON line for each."""

from __future__ import annotations

import json
import re
from collections import Counter
from collections.abc import Callable, Iterator
from datetime import datetime
from decimal import Decimal

from pyflink.java_gateway import get_gateway
from pyflink.table import Schema, StreamTableEnvironment
from pyflink.table.types import DecimalType, LocalZonedTimestampType, TimestampType
from pyflink.util.exceptions import TableException

import flink_peer
from flink_peer import with_bigints
from nexmark_spec import DELAY_SECONDS, GENERATOR, SCRIPTS, checksum
from workloads import CORES, Json

QUERIES: dict[str, str] = dict(re.findall(r"^-- (q\d+).*\n([^;]+);", (SCRIPTS / "flink.sql").read_text(), re.M))
SHARES = {table["name"]: table["share"] for table in GENERATOR["tables"]}
ROUND = sum(SHARES.values())
PROCESSING_TIME_QUERY = "q12"
PARSERS: dict[type, Callable[[str], object]] = {
    DecimalType: Decimal, TimestampType: datetime.fromisoformat, LocalZonedTimestampType: datetime.fromisoformat,
}

# Mini-batches and checkpoints as in the benchmark's own setup for Flink. That also keeps state in RocksDB and
# splits distinct aggregates, which on one small machine would only slow Flink down.
SETTINGS = {
    **flink_peer.SETTINGS,
    "execution.checkpointing.interval": "180 s",
    "execution.checkpointing.min-pause": "180 s",
    "execution.checkpointing.checkpoints-after-tasks-finish.enabled": "false",
    "table.exec.mini-batch.allow-latency": "2 s",
    "table.exec.mini-batch.size": "50000",
}


def with_text_operands(sql: str) -> str:
    """Flink's || takes no numbers. The generator puts each in parentheses."""
    head, found, rest = sql.partition("|| (")
    if not found:
        return sql
    end = next(i for i in range(len(rest)) if rest.count(")", 0, i + 1) > rest.count("(", 0, i + 1))
    return f"{head}|| CAST({rest[:end]} AS STRING){with_text_operands(rest[end + 1:])}"


def column_sql(column: Json) -> str:
    sql = with_bigints(column["value"])
    if column["type"] == "timestamp":
        return f"TO_TIMESTAMP_LTZ({sql}, 3)"
    return f"CAST({with_text_operands(sql)} AS STRING)" if column["type"] == "text" else sql


def event_schema(events: int) -> Schema:
    """An event's number, variables and time. Computed columns cannot refer to each other, so each is written out."""
    (time,) = {column_sql(c) for table in GENERATOR["tables"] for c in table["columns"] if c["name"] == "date_time"}
    definitions = [("n", with_bigints(flink_peer.row_number_sql(events)))]
    definitions += [(variable["name"], with_bigints(variable["value"])) for variable in GENERATOR["variables"]]
    schema = Schema.new_builder()
    written: dict[str, str] = {}
    for name, sql in [*definitions, ("date_time", time)]:
        written[name] = re.sub(r"\w+", lambda word: f"({written[word[0]]})" if word[0] in written else word[0], sql)
        schema.column_by_expression(name, written[name])
    return schema.watermark("date_time", f"date_time - INTERVAL '{DELAY_SECONDS}' SECOND").build()


def prepare(events: int, settings: Json) -> StreamTableEnvironment:
    """One source gives all events, so that the tables move through time together. Unread columns are never computed."""
    streams, env = flink_peer.environment(settings)
    numbers = flink_peer.sequence(streams, "events", events)
    env.create_temporary_view("events", env.from_data_stream(numbers, event_schema(events)))
    first = 0
    for table in GENERATOR["tables"]:
        columns = ", ".join(
            "date_time" if column["name"] == "date_time" else f"{column_sql(column)} AS `{column['name']}`"
            for column in table["columns"]
        )
        places = f"n % {ROUND} BETWEEN {first} AND {first + table['share'] - 1}"
        env.create_temporary_view(table["name"], env.sql_query(f"SELECT {columns} FROM events WHERE {places}"))
        first += table["share"]
    return env


def drain(name: str, events: float, settings: Json) -> tuple[int, float]:
    whole = max(round(events / (ROUND * CORES)), 1) * ROUND * CORES
    return whole, flink_peer.seconds_to_discard(prepare(whole, settings).sql_query(QUERIES[name]))


def final_rows(env: StreamTableEnvironment, sql: str) -> Iterator[list[object]]:
    """What the query's changes add up to. They leave the JVM as one string, since a call for each row takes minutes."""
    schema = env.sql_query(sql).get_resolved_schema()
    line = " || '|' || ".join(f"CAST(`{name}` AS STRING)" for name in schema.get_column_names())
    to_list = get_gateway().jvm.org.apache.flink.util.CollectionUtil.iteratorToList
    with env.execute_sql(f"SELECT {line} FROM ({sql})").collect() as changes:
        text = to_list(changes._j_closeable_iterator).toString()
    lines: Counter[str] = Counter()
    for sign, row in re.findall(r"([+-])[IUD]\[(.*?)\]", text):
        lines[row] += 1 if sign == "+" else -1
    parsers = [PARSERS.get(type(kind), str) for kind in schema.get_column_data_types()]
    for row in lines.elements():
        yield [parse(value) for parse, value in zip(parsers, row.split("|"), strict=True)]


def bidders_totals(env: StreamTableEnvironment, sql: str, bids: int) -> Counter[int]:
    """The end of the input closes no window of processing time, so a slow source keeps the job alive."""
    env.execute_sql("""CREATE TEMPORARY TABLE ticks (bidder BIGINT) WITH (
        'connector' = 'datagen', 'rows-per-second' = '1', 'number-of-rows' = '120', 'fields.bidder.min' = '0')""")
    lasting = env.sql_query("SELECT bidder FROM bid UNION ALL SELECT bidder FROM ticks WHERE bidder < 0")
    env.create_temporary_view("lasting", lasting)
    totals: Counter[int] = Counter()
    with env.execute_sql(f"SELECT bidder, bids FROM ({sql.replace('FROM bid', 'FROM lasting')})").collect() as windows:
        for bidder, count in windows:
            totals[bidder] += count
            if totals.total() >= bids:
                break
    return totals


def sample_checksum(name: str, events: int, settings: Json) -> str:
    # Under checkpoints, a client would see no row before the next one.
    env = prepare(events, {key: value for key, value in settings.items() if "checkpointing" not in key})
    if name == PROCESSING_TIME_QUERY:
        return checksum(bidders_totals(env, QUERIES[name], events // ROUND * SHARES["bid"]).items())
    return checksum(final_rows(env, QUERIES[name]))


def refusal(name: str, settings: Json) -> str | None:
    """Why Flink's planner refuses a valid query, if it does."""
    query = prepare(ROUND * CORES, settings).sql_query(QUERIES[name])
    try:
        query.explain()
    except TableException as error:
        return str(error).splitlines()[0]
    return None


def main() -> None:
    parser = flink_peer.common_options(__doc__)
    parser.add_argument("--query", nargs="+", choices=QUERIES, default=list(QUERIES))
    parser.add_argument("--events", type=int, required=True, help="of all three tables together")
    parser.add_argument("--check-events", type=int, default=0, help="add the checksum of an untimed run of this size")
    args = parser.parse_args()
    if args.check_events % ROUND or args.check_events % CORES:
        parser.error(f"--check-events must be a multiple of {ROUND} and of {CORES}")

    with flink_peer.scratch_settings(SETTINGS, args) as settings:
        for name in args.query:
            report: Json = {"engine": "flink", "workload": name}
            if reason := refusal(name, settings):
                report["unsupported"] = reason
            else:
                if args.check_events:
                    report["checksum"] = sample_checksum(name, args.check_events, settings)
                if args.runs:
                    report |= flink_peer.throughput(lambda share: drain(name, args.events * share, settings), args.runs)
            print(json.dumps(report), flush=True)


if __name__ == "__main__":
    main()
