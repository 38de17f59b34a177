"""The definitions of workloads.json, and the sizes that every engine derives from them."""

from __future__ import annotations

import json
from pathlib import Path
from typing import Any

Json = dict[str, Any]

SPEC: Json = json.loads(Path(__file__).with_name("workloads.json").read_text())
WORKLOADS: dict[str, Json] = SPEC["workloads"]
CORES = 2
SAMPLE_ROWS = 500_000  # 50 s of event time: enough to close some sessions


def streams(name: str) -> list[Json]:
    return [table for table in WORKLOADS[name]["tables"] if table["batch_rows"] is not None]


def stream_rows(name: str, scale: float) -> int:
    return sum(round(table["rows"] * scale) for table in streams(name))


def sample_scale(name: str, scale: float) -> float:
    """The scale at which a peer that discards its timed output is checked."""
    return min(scale, SAMPLE_ROWS / int(streams(name)[0]["rows"]))
