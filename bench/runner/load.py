"""Notices other programs competing for the cores, which distorts figures without moving the hop."""

import os
import time
from pathlib import Path

TOLERATED_CORES = 0.1


def foreign_seconds() -> float:
    """User time of the machine, less that of this process and its finished jobs."""
    _, user, nice, *_ = Path("/proc/stat").read_text().split()
    ours = os.times()
    return (int(user) + int(nice)) / os.sysconf("SC_CLK_TCK") - ours.user - ours.children_user


class LoadWatch:
    def __init__(self) -> None:
        self._start = time.monotonic()
        self._foreign = foreign_seconds()

    def warnings(self) -> list[str]:
        cores = (foreign_seconds() - self._foreign) / (time.monotonic() - self._start)
        if cores <= TOLERATED_CORES:
            return []
        return [f"other programs kept {cores:.1f} cores busy, so these figures may be distorted"]
