"""What no engine inside PostgreSQL avoids: a bare loop over a workload's chunks, and the bare write of its sink."""

from __future__ import annotations

import functools
import os
import shutil
import subprocess
import time
from pathlib import Path

from stage import Failure, Stage, compare, connect
from workloads import Json

FOLDER = Path(__file__).resolve().with_name("limits")
LIBRARY = "bench_limits.so"
LOOPS = 3


@functools.cache
def provide() -> None:
    """Builds the library, and creates its functions in the schema "limits"."""
    build = Path(os.environ["BUILD_DIR"])
    makefile = os.path.relpath(FOLDER / "Makefile", build)
    if subprocess.run([FOLDER.parents[1] / "build", f"--file={makefile}", LIBRARY]).returncode:
        raise Failure(f"could not build {LIBRARY}")
    library = Path(shutil.copy(build / LIBRARY, os.environ["SCRATCH_DIR"]))  # where the server's user can read it
    library.chmod(0o755)
    with connect() as db:
        db.execute((FOLDER / "functions.sql").read_text().replace("LIBRARY", str(library)))


def chunk_loop_seconds(stage: Stage, query: str, rows: int) -> float:
    """The best of a few. The query has not run yet, so all rows are in its change logs."""
    provide()
    times = []
    for _ in range(LOOPS):
        started = time.perf_counter()
        read = stage.value("SELECT limits.chunk_loop(query) FROM streaming.query_definitions WHERE name = %s", query)
        times.append(time.perf_counter() - started)
        if read != rows:
            raise Failure(f"the bare loop read {read} rows, and not {rows}")
    return min(times)


def sink_write(stage: Stage, query: str, expected: str) -> Json:
    """Writes as many rows as a query that has ended did, to a table like its sink."""
    provide()
    [(written, batches)] = stage.db.execute(
        "SELECT sum(num_output_rows)::bigint, count(*) FROM streaming.progress WHERE name = %s AND num_output_rows > 0",
        [query],
    )
    options = stage.value("SELECT array_to_string(reloptions, ', ') FROM pg_class WHERE oid = %s::regclass", query)
    key = stage.workload["result_key"]
    with connect(stage.schema) as db:  # the rows stay in this session's memory
        db.execute(f"CREATE TABLE bare (LIKE {query} INCLUDING INDEXES) " + (f"WITH ({options})" if options else ""))
        db.execute(f"CREATE TEMP TABLE ready AS TABLE {query} " + (f"ORDER BY {', '.join(key)}" if key else ""))
        [(rows,)] = db.execute("SELECT limits.sink_load('ready')")
        db.execute("CHECKPOINT")
        started = time.perf_counter()
        db.execute("SELECT limits.sink_insert('bare')")
        for _ in range(batches - 1 if written > rows else 0):
            db.execute("SELECT limits.sink_update('bare', %s)", [(written - rows) // (batches - 1)])
        seconds = time.perf_counter() - started
        compare("the bare write", stage.checksum("bare"), expected)
        db.execute("DROP TABLE bare")
    return {"sink_seconds": seconds, "inserts": rows, "updates": written - rows}
