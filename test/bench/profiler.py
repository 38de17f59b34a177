"""perf record on the server's processes, around a timed part."""

from __future__ import annotations

import os
import shlex
import signal
import subprocess
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from stage import Failure, connect


def server_pids() -> list[int]:
    """The postmaster, from which perf follows new workers, and the workers and clients that it has already."""
    with connect() as db:
        [(postmaster,)] = db.execute("SELECT split_part(pg_read_file('postmaster.pid'), E'\\n', 1)::int")
        others = db.execute(
            "SELECT pid FROM pg_stat_activity WHERE pid <> pg_backend_pid() AND backend_type <> 'autovacuum worker'"
        )
        return [postmaster, *(pid for (pid,) in others)]


@dataclass
class Profiler:
    """Does nothing without a folder."""

    folder: Path | None
    options: str

    @contextmanager
    def recording(self, label: str) -> Iterator[None]:
        if self.folder is None:
            yield
            return
        self.folder.mkdir(parents=True, exist_ok=True)
        data = self.folder / f"{label}.data"
        # perf acknowledges a command once it has attached, which takes longer than some runs do.
        commands, send = os.pipe()
        receive, replies = os.pipe()
        record = ["perf", "record", "--quiet", "--delay=-1", f"--control=fd:{commands},{replies}"]
        record += [f"--output={data}", f"--pid={','.join(map(str, server_pids()))}", *shlex.split(self.options)]
        with subprocess.Popen(record, pass_fds=[commands, replies]) as perf:
            os.close(replies)
            try:
                os.write(send, b"enable\n")
                if not os.read(receive, 16):
                    raise Failure("perf record did not start: see --perf-options and kernel.perf_event_paranoid")
                yield
            finally:
                perf.send_signal(signal.SIGINT)
                perf.wait()
                for descriptor in commands, send, receive:
                    os.close(descriptor)
        # Now, while the scratch server's copy of the library exists.
        with data.with_suffix(".txt").open("w") as text:
            report = ["perf", "report", "--stdio", "--no-children", "--sort=dso,symbol", "--percent-limit=0.2"]
            subprocess.run([*report, f"--input={data}"], stdout=text, stderr=subprocess.STDOUT)
