"""What every engine shares of Nexmark: the generator, the sizes, and the checksum of a result."""

from __future__ import annotations

import json
import zlib
from collections.abc import Iterable, Sequence
from datetime import datetime, timedelta
from decimal import Decimal
from pathlib import Path

from workloads import Json

SCRIPTS = Path(__file__).resolve().parent.parent / "nexmark"
GENERATOR: Json = json.loads((SCRIPTS / "generator.json").read_text())
QUERIES = [number for number in range(23) if number != 10]
EVENTS = 2_000_000
SAMPLE_EVENTS = 50_000  # for checking a peer that discards its timed output
DELAY_SECONDS = 4
EPOCH = datetime(1970, 1, 1)


def events_at(scale: float) -> int:
    """Whole hundreds, so that each table has its exact share, and each half of a table too."""
    return max(1, round(EVENTS * scale / 100)) * 100


def plain(value: object) -> str:
    """Fractions are cut off, since Flink's average of integers is an integer."""
    if isinstance(value, datetime):
        return str((value.replace(tzinfo=None) - EPOCH) // timedelta(milliseconds=1))
    return str(int(value) if isinstance(value, Decimal) else value)


def checksum(rows: Iterable[Sequence[object]]) -> str:
    """`rows:sum`, whatever the order of the rows."""
    hashes = [zlib.crc32("|".join(map(plain, row)).encode()) for row in rows]
    return f"{len(hashes)}:{sum(hashes)}"
