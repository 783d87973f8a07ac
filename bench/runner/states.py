"""Sorts samples by how fast a cache line passed between the cores while they were taken."""

import bisect
import statistics
from collections import defaultdict
from collections.abc import Iterable

from .launch import Sample

# The widest spread of hops within one state. Different states lie a factor of three or more apart.
BAND = 1.7


def densest_band(hops: list[float]) -> slice:
    """The part of a sorted list that has the most values within `BAND` of each other."""
    bands = (slice(i, bisect.bisect(hops, hop * BAND)) for i, hop in enumerate(hops))
    return max(bands, key=lambda band: band.stop - band.start)


class States:
    """Finds the states of a run from its own hops, so that no machine's timings are built in.

    A state is known by its median hop in microseconds. Samples without a hop are in state 0.
    """

    def __init__(self, samples: Iterable[Sample]) -> None:
        self._state_of: dict[float, float] = {}
        hops = sorted(hop for sample in samples for hop in (sample.hop_before, sample.hop_after))
        while hops:
            band = densest_band(hops)
            self._state_of.update(dict.fromkeys(hops[band], statistics.median(hops[band])))
            del hops[band]

    def figures(self, samples: Iterable[Sample]) -> dict[float, list[float]]:
        """Groups figures by state, leaving out the samples during which it changed."""
        grouped = defaultdict(list)
        for sample in samples:
            state = self._state_of[sample.hop_before]
            if state == self._state_of[sample.hop_after]:
                grouped[state].append(sample.figure)
        return dict(grouped)
