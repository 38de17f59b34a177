"""What each process pays for a row on its way to a subscriber's query, and for a result on its way back.

Every node is a database of the one server, so a cost is the processor time of the process that bears it.
"""

from __future__ import annotations

import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any, NamedTuple

import psycopg

from stage import Failure, Stage, compare, connect
from workloads import Json

WORKLOAD = "yahoo"
TIMEOUT_SECONDS = 300

# Rows in a transaction, and in all.
LOADS = {1000: 1_000_000, 1: 40_000}
SHARE = "(hashint8(user_id) & 2147483647) % 4"
FILTERS = {"none": f"{SHARE} = 4", "quarter": f"{SHARE} = 0", "all": "true", "captured": "true"}

PARTIALS = 100_000
KEYLESS_UPDATES = 300
RESULT = "SELECT k, count(*) AS n, sum(v) AS total FROM events GROUP BY k"
MERGE = "SELECT k / 4 AS k, sum(n) AS n, sum(total) AS total FROM partials GROUP BY 1"
CHECKSUM = "SELECT count(*) || ':' || sum(hashtext(r::text)) FROM ({}) r"


class Costs(NamedTuple):
    sender: float
    apply: float


def processor_seconds(pid: int) -> float:
    return int(Path(f"/proc/{pid}/schedstat").read_text().split()[0]) / 1e9


def await_value(stage: Stage, sql: str, *parameters: Any) -> Any:
    deadline = time.monotonic() + TIMEOUT_SECONDS
    while (row := stage.db.execute(sql, parameters).fetchone()) is None:
        if time.monotonic() > deadline:
            raise Failure(f"no row in {TIMEOUT_SECONDS} s from: {sql}")
        time.sleep(0.01)
    return row[0]


@contextmanager
def node(name: str) -> Iterator[Stage]:
    with connect() as admin:
        admin.execute(f"CREATE DATABASE {name}")
        with psycopg.connect(dbname=name, autocommit=True) as db:
            db.execute("CREATE EXTENSION streaming")
            stage = Stage(db, WORKLOAD, "public")
            stage.create_tables()
            yield stage
        admin.execute(f"DROP DATABASE {name} WITH (FORCE)")


def subscribe(publisher: Stage, subscriber: Stage, table: str, condition: str = "true") -> None:
    """Disabled until `deliver`. Within one server, the slot must be made first."""
    name = subscriber.db.info.dbname
    info = publisher.db.info
    where = "" if condition == "true" else f"WHERE ({condition})"
    publisher.db.execute(f"CREATE PUBLICATION {name} FOR TABLE {table} {where}")
    publisher.db.execute("SELECT pg_create_logical_replication_slot(%s, 'pgoutput')", [name])
    subscriber.db.execute(
        f"CREATE SUBSCRIPTION {name} CONNECTION 'host={info.host} port={info.port} user={info.user}"
        f" dbname={info.dbname}' PUBLICATION {name} WITH (create_slot = false, copy_data = false, enabled = false)"
    )


def deliver(subscriber: Stage, end: str, rows: int) -> Costs:
    """Microseconds for each of the rows. Drops the subscription."""
    name = subscriber.db.info.dbname
    subscriber.db.execute(f"ALTER SUBSCRIPTION {name} ENABLE")
    sender = processor_seconds(await_value(
        subscriber, "SELECT pid FROM pg_stat_replication WHERE application_name = %s AND sent_lsn >= %s", name, end
    ))
    apply = processor_seconds(await_value(
        subscriber,
        "SELECT s.pid FROM pg_stat_subscription s JOIN pg_stat_activity a USING (pid)"
        " WHERE subname = %s AND received_lsn >= %s AND wait_event = 'LogicalApplyMain'",
        name, end,
    ))
    subscriber.db.execute(f"DROP SUBSCRIPTION {name}")
    return Costs(sender / rows * 1e6, apply / rows * 1e6)


def end_of_wal(stage: Stage) -> str:
    stage.db.execute("CHECKPOINT")
    return str(stage.value("SELECT pg_current_wal_flush_lsn()"))


def generate(stage: Stage, table: Json, rows: int) -> list[bytes]:
    select = table["insert"].format(lo=0, hi=rows).removeprefix(f"INSERT INTO {table['name']} ")
    with stage.db.cursor().copy(f"COPY ({select}) TO STDOUT") as copy:
        return [bytes(line) for line in copy]


def write(stage: Stage, table: str, lines: list[bytes], per_transaction: int) -> float:
    """The writer's microseconds for a row."""
    stage.db.execute("SET synchronous_commit = off")
    before = processor_seconds(stage.db.info.backend_pid)
    for first in range(0, len(lines), per_transaction):
        with stage.db.cursor().copy(f"COPY {table} FROM STDIN") as copy:
            copy.write(b"".join(lines[first:first + per_transaction]))
    return (processor_seconds(stage.db.info.backend_pid) - before) / len(lines) * 1e6


def way_out(per_transaction: int, rows: int) -> Json:
    with ExitStack() as stack:
        primary = stack.enter_context(node("origin"))
        nodes = {label: stack.enter_context(node(f"node_{label}")) for label in FILTERS}
        table = primary.workload["tables"][0]
        lines = generate(primary, table, rows)
        query = nodes["captured"].create_query("result", start=False, batch_scale=0.1)
        for label, subscriber in nodes.items():
            subscribe(primary, subscriber, table["name"], FILTERS[label])

        result: Json = {"rows": rows, "writer": write(primary, table["name"], lines, per_transaction)}
        end = end_of_wal(primary)
        costs = {label: deliver(subscriber, end, rows) for label, subscriber in nodes.items()}
        result["query"] = nodes["captured"].drain_seconds(query) / rows * 1e6

        compare(query, nodes["captured"].checksum(query), primary.reference()["checksum"])
        for label, subscriber in nodes.items():
            count = f"SELECT count(*)::text FROM {table['name']}"
            compare(label, subscriber.value(count), primary.value(f"{count} WHERE {FILTERS[label]}"))
    senders = {f"sender_{label}": costs[label].sender for label in ("none", "quarter", "all")}
    return result | senders | {"apply": costs["all"].apply, "apply_captured": costs["captured"].apply}


def way_back(key: str, updates: int, merges: bool) -> Json:
    """A sink's rows are updated, and its copy has this key."""
    with node("origin") as source, node("collector") as target:
        add = "INSERT INTO events SELECT i::bigint * 7919 % {0}, i FROM generate_series(1, {1}) i"
        source.db.execute(f"CREATE TABLE events (k int, v int); {add.format(PARTIALS, PARTIALS)}")
        source.db.execute("SELECT streaming.create_query('partials', %s)", [RESULT])
        source.catch_up("partials")
        target.db.execute(f"CREATE TABLE partials (k int {key}, n bigint, total bigint)")
        with source.db.cursor().copy("COPY partials TO STDOUT") as out:
            write(target, "partials", [bytes(line) for line in out], PARTIALS)
        if merges:
            target.db.execute("SELECT streaming.materialize('merged', %s, trigger => '300 days')", [MERGE])
            target.catch_up("merged")
        subscribe(source, target, "partials")
        source.db.execute(add.format(PARTIALS, updates))
        source.catch_up("partials")

        result: Json = deliver(target, end_of_wal(source), updates)._asdict()
        compare("the copy", target.value(CHECKSUM.format("TABLE partials")), source.value(CHECKSUM.format(RESULT)))
        if merges:
            started = time.perf_counter()
            target.catch_up("merged")
            result["merge"] = (time.perf_counter() - started) / updates * 1e6
            compare("merged", target.value(CHECKSUM.format("TABLE merged")), source.value(CHECKSUM.format(MERGE)))
    return result


def measure(scale: float) -> Json:
    return {
        "out": {str(size): way_out(size, max(round(rows * scale), size)) for size, rows in LOADS.items()},
        "back": {
            "a primary key": way_back("PRIMARY KEY", PARTIALS, False),
            "no key": way_back("", KEYLESS_UPDATES, False),
            "a primary key and a second stage": way_back("PRIMARY KEY", PARTIALS, True),
        },
    }
