"""A workload's tables and streaming queries, in a schema of their own."""

from __future__ import annotations

import json
import time
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import psycopg

from workloads import CORES, WORKLOADS, Json, streams

LOAD_ROWS = 1_000_000
TIMEOUT = "30 minutes"
TRIMMING_TIMEOUT_SECONDS = 120


class Failure(Exception):
    """A measure has no result that can be trusted."""


def connect(schema: str = "public") -> psycopg.Connection[Any]:
    db = psycopg.connect(autocommit=True)
    db.execute(f"SET search_path = {schema}")
    return db


def compare(what: str, checksum: str, expected: str) -> None:
    if checksum != expected:
        raise Failure(f"{what} has checksum {checksum}, where the reference query has {expected}")


class Stage:
    """Use through `staged`. Tables start empty, except static ones."""

    def __init__(self, db: psycopg.Connection[Any], name: str, schema: str) -> None:
        self.db = db
        self.name = name
        self.schema = schema
        self.workload = WORKLOADS[name]
        self.queries: list[str] = []

    def value(self, sql: str, *parameters: Any) -> Any:
        [(value,)] = self.db.execute(sql, parameters or None)
        return value

    def create_tables(self) -> None:
        for table in self.workload["tables"]:
            self.db.execute(table["ddl"])
            if table["batch_rows"] is None:
                self.db.execute(table["insert"].format(lo=0, hi=table["rows"]))
                self.db.execute(f"ANALYZE {table['name']}")

    def load(self, scale: float) -> None:
        """One writer, in order: a second would make rows late."""
        for table in streams(self.name):
            rows = round(table["rows"] * scale)
            for lo in range(0, rows, LOAD_ROWS):
                self.db.execute(table["insert"].format(lo=lo, hi=min(lo + LOAD_ROWS, rows)))

    def settle(self) -> None:
        """Leave autovacuum and the checkpointer nothing to do in the timed part."""
        self.db.execute("VACUUM ANALYZE")
        self.db.execute("CHECKPOINT")

    def create_query(
        self, label: str, *, start: bool, trigger: str | None = None, batch_scale: float = 1,
        options: Json | None = None, select: str | None = None,
    ) -> str:
        """Returns the name of the query, which is also that of its sink."""
        definition = self.workload["create_query"]
        query = f"{self.schema}_{label}"
        sources = ", ".join(
            "streaming.source(%s::regclass, event_time => %s::text, delay => %s::interval,"
            " max_rows_per_batch => %s::bigint)"
            for _ in definition["sources"]
        )
        parameters = [query, select or definition["query"]]
        for source in definition["sources"]:
            batch_rows = max(1, round(source["max_rows_per_batch"] * batch_scale))
            parameters += [source["relation"], source.get("event_time"), source.get("delay"), batch_rows]
        parameters += [definition["output_mode"], trigger or definition["trigger"], json.dumps(options or {}), start]
        self.db.execute(
            f"SELECT streaming.create_query(%s::text, %s::text, sources => ARRAY[{sources}],"
            " output_mode => %s::text, trigger => %s::text, options => %s::jsonb, start => %s)",
            parameters,
        )
        self.queries.append(query)
        return query

    def start(self, query: str) -> None:
        self.db.execute("SELECT streaming.start_query(%s)", [query])

    def stop(self, query: str) -> None:
        self.db.execute("SELECT streaming.stop_query(%s)", [query])

    def catch_up(self, query: str) -> None:
        self.db.execute("SELECT streaming.process_all_available(%s, %s::interval)", [query, TIMEOUT])

    def await_end(self, query: str) -> None:
        if not self.value("SELECT streaming.await_termination(%s, %s::interval)", query, TIMEOUT):
            raise Failure(f"query {query} did not end within {TIMEOUT}")

    def drain_seconds(self, query: str) -> float:
        started = time.perf_counter()
        self.start(query)
        self.await_end(query)
        return time.perf_counter() - started

    def await_trimming(self) -> None:
        """Every query must have read all rows."""
        logs = self.db.execute(
            "SELECT change_log::regclass::text FROM streaming.captured_tables"
            " WHERE relation::regclass = ANY (%s::regclass[])",
            [[table["name"] for table in streams(self.name)]],
        ).fetchall()
        deadline = time.monotonic() + TRIMMING_TIMEOUT_SECONDS
        while any(self.value(f"SELECT max(id) IS NOT NULL FROM {log}") for (log,) in logs):
            if time.monotonic() > deadline:
                raise Failure(f"the change log of {self.name} was not trimmed")
            time.sleep(0.005)

    def drop(self, query: str) -> None:
        self.db.execute("SELECT streaming.drop_query(%s, drop_sink => true)", [query])
        self.queries.remove(query)

    def state_entries(self, query: str) -> int:
        return int(self.value(
            "SELECT num_rows_total FROM streaming.state_operator_progress WHERE name = %s"
            " ORDER BY batch_id DESC LIMIT 1",
            query,
        ))

    def checksum(self, table: str) -> str:
        return str(self.value(self.workload["checksum"].format(result=table)))

    def reference(self, select: str | None = None) -> Json:
        """The checksum that every sink must have, and the seconds that the one-shot query took."""
        with self.db.transaction():
            self.db.execute("SET LOCAL work_mem = '1GB'")
            self.db.execute(f"SET LOCAL max_parallel_workers_per_gather = {CORES}")
            # Gathering is priced at nothing so that the planner goes parallel wherever it can.
            self.db.execute("SET LOCAL parallel_setup_cost = 0; SET LOCAL parallel_tuple_cost = 0")
            started = time.perf_counter()
            self.db.execute(f"CREATE TABLE reference AS {select or self.workload['reference']}")
            seconds = time.perf_counter() - started
            checksum = self.checksum("reference")
            self.db.execute("DROP TABLE reference")
        if checksum.startswith("0:"):
            raise Failure(f"the result of {self.name} is empty at this scale, which checks nothing: raise --scale")
        return {"checksum": checksum, "seconds": seconds}


@contextmanager
def staged(name: str, label: str) -> Iterator[Stage]:
    schema = f"{name}_{label}"
    with connect(schema) as db:
        db.execute(f"CREATE SCHEMA {schema}")
        stage = Stage(db, name, schema)
        try:
            stage.create_tables()
            yield stage
        finally:
            if not db.broken:
                for query in list(stage.queries):
                    stage.drop(query)
                db.execute(f"DROP SCHEMA {schema} CASCADE")
