"""Sets cofab's figures against the peers' and the targets, one state at a time."""

import statistics
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

from .contenders import Contender, Role
from .measure import Measurements
from .workloads import Row


@dataclass(frozen=True)
class Figure:
    who: str
    median: float
    samples: int


@dataclass(frozen=True)
class Comparison:
    """One line of the report."""

    workload: str
    transport: str
    unit: str
    side: str  # The name of the cofab contender.
    headline: bool
    hop: float | None  # The state, in microseconds; None where the row has none.
    best_covered: bool  # No other state has better evidence for this row.
    cofab: Figure | None
    rivals: Sequence[Figure] = ()  # Best first.
    absent: Sequence[str] = ()  # Rivals that were measured, but never in this state.
    ratio: float | None = None
    target_ratio: float | None = None
    ceiling: float | None = None
    surcharge: float | None = None  # How far above the best rival's figure cofab's may be.
    met: bool | None = None


def judge(
    line: Comparison, row: Row, rivals: Sequence[str], table: dict[str, Figure]
) -> Comparison:
    """Fills in the rivals, the ratio and the verdict."""
    present = [table[name] for name in rivals if name in table]
    present.sort(key=lambda figure: figure.median, reverse=row.higher_is_better)
    absent = [name for name in rivals if name not in table]
    ratio = met = None
    if line.cofab and present and not absent:  # An absent rival might have been the best.
        ratio = row.advantage(line.cofab.median, present[0].median)
    if line.cofab and line.ceiling:
        met = line.cofab.median < line.ceiling
    elif ratio is not None and line.target_ratio:
        met = ratio >= line.target_ratio
    elif line.cofab and ratio is not None and line.surcharge:
        met = line.cofab.median - present[0].median < line.surcharge
    return replace(line, rivals=present, absent=absent, ratio=ratio, met=met)


def compare(
    rows: Sequence[Row], contenders: Sequence[Contender], results: Measurements
) -> Iterator[Comparison]:
    states = results.states()
    for row in rows:
        entrants = [contender for contender in contenders if contender.runs(row)]
        measured = [contender for contender in entrants if contender.name in results.samples[row]]
        peers = [contender.name for contender in measured if contender.role is Role.PEER]
        for place, (state, figures) in enumerate(results.by_state(row, states) or [(0, {})]):
            table = {
                name: Figure(name, statistics.median(each), len(each))
                for name, each in figures.items()
                if each
            }
            for side in (contender for contender in entrants if contender.role is Role.COFAB):
                line = Comparison(
                    workload=row.name,
                    transport=row.transport,
                    unit=row.unit,
                    side=side.name,
                    headline=side.headline,
                    hop=state or None,
                    best_covered=place == 0,
                    cofab=table.get(side.name),
                    target_ratio=row.ratio or None,
                    ceiling=(row.polling_ceiling if side.polls else row.ceiling) or None,
                    surcharge=row.surcharge or None,
                )
                own = {
                    each.role: [each.name] for each in measured if each.libfabric == side.libfabric
                }
                yield judge(line, row, own.get(Role.PLAIN, peers), table)
                if Role.BARE in own:
                    overhead = replace(line, target_ratio=row.bare_ratio)
                    yield judge(overhead, row, own[Role.BARE], table)
