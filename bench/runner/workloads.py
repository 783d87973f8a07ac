"""The table in common/workloads.hpp and the sweep in common/sweep.hpp, as the runner sees them."""

import json
import subprocess
from dataclasses import dataclass
from pathlib import Path

SAME_HOST = "same-host"
TCP = "tcp"
TRANSPORTS = (SAME_HOST, TCP)


def split_point(name: str) -> tuple[str, int]:
    """The series and the position in a name such as `ring@100`, or else nothing and 0."""
    series, _, position = name.rpartition("@")
    return (series, int(position)) if series else ("", 0)


@dataclass(frozen=True)
class Row:
    """A workload on one transport. The header documents the fields."""

    name: str
    family: str
    transport: str
    unit: str
    higher_is_better: bool
    whole_command: bool
    follows_hop: bool
    ranks: int
    threads: int
    workers: int
    cores: int
    rivals: str
    baseline: str
    ratio: float
    ceiling: float
    polling_ceiling: float
    bare_ratio: float
    surcharge: float

    @property
    def series(self) -> str:
        """The series of the sweep that it is a point of, or nothing for a row of the table."""
        return split_point(self.name)[0]

    def advantage(self, figure: float, other: float) -> float:
        """How many times better `figure` is than `other`."""
        above, below = (figure, other) if self.higher_is_better else (other, figure)
        return above / below if below else float("inf")


def load_rows(programs: Path) -> list[Row]:
    listing = subprocess.check_output([programs / "cofab-bench-list"], encoding="utf-8")
    workloads = [json.loads(line) for line in listing.splitlines()]
    return [
        Row(transport=transport, **goal, **{k: v for k, v in work.items() if k != "goals"})
        for transport in TRANSPORTS
        for work in workloads
        if (goal := work["goals"][transport]) is not None
    ]
