"""Interleaves the launches of all contenders, and keeps what they yield."""

import math
import random
import statistics
import sys
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field

from .contenders import Contender, Role
from .launch import LaunchError, Sample, TooSlowError, launch
from .states import States
from .workloads import Row

ENOUGH_SAMPLES = 3
# The share of rounds for rows that need a job of their own, or that have no state to cover.
COSTLY_ROUNDS = 0.6
# A peer's variant is dropped for one that is this much better, or just better on this many samples.
CLEAR_LEAD = 1.5
CONVINCING_SAMPLES = 6


@dataclass
class Measurements:
    samples: dict[Row, dict[str, list[Sample]]] = field(default_factory=lambda: defaultdict(dict))
    given_up: set[tuple[Row, str]] = field(default_factory=set)
    notes: list[str] = field(default_factory=list)
    failed: bool = False

    def states(self) -> States:
        return States(s for row in self.samples.values() for each in row.values() for s in each)

    def by_state(self, row: Row, states: States) -> list[tuple[float, dict[str, list[float]]]]:
        """Each contender's figures in each state. The state that covers them best comes first."""
        figures = {name: states.figures(each) for name, each in self.samples[row].items()}
        tables = [
            (state, {name: each.get(state, []) for name, each in figures.items()})
            for state in sorted({state for each in figures.values() for state in each})
        ]

        def coverage(table: dict[str, list[float]]) -> tuple[int, int, int]:
            counts = [len(each) for each in table.values()]
            return -counts.count(0), min(counts), sum(counts)

        return sorted(tables, key=lambda item: coverage(item[1]), reverse=True)


def jobs(rows: Sequence[Row]) -> list[list[Row]]:
    """Groups the rows that can share a launch, since starting MPI takes longer than sampling."""
    grouped = defaultdict(list)
    for row in rows:
        shape = row.ranks, row.threads, row.workers, row.cores, bool(row.series)
        grouped[shape, row.whole_command and row.name].append(row)
    return list(grouped.values())


def run_job(results: Measurements, contender: Contender, rows: Sequence[Row]) -> None:
    try:
        for row, samples in launch(contender, rows).items():
            results.samples[row].setdefault(contender.name, []).extend(samples)
    except LaunchError as error:
        names = ", ".join(row.name for row in rows)
        results.notes.append(f"{contender.name}, {contender.transport}, {names}: {error}")
        results.given_up.update((row, contender.name) for row in rows)
        # A slow peer has merely lost. Anything else makes the run untrustworthy.
        results.failed |= not (isinstance(error, TooSlowError) and contender.role is Role.PEER)


def outclasses(row: Row, one: dict[float, list[float]], other: dict[float, list[float]]) -> bool:
    """Whether the two share a state, and `one` has the better figures in each that they share."""

    def wins(ours: list[float], theirs: list[float]) -> bool:
        lead = row.advantage(statistics.median(ours), statistics.median(theirs))
        return lead > (1 if min(len(ours), len(theirs)) >= CONVINCING_SAMPLES else CLEAR_LEAD)

    shared = one.keys() & other.keys()
    return bool(shared) and all(wins(one[state], other[state]) for state in shared)


def keep_best_variants(results: Measurements, contenders: Sequence[Contender]) -> None:
    """Forgets, and stops launching, each variant that a variant of the same peer outclasses."""
    states = results.states()
    product = {contender.name: contender.product for contender in contenders}
    for row, samples in results.samples.items():
        figures = {name: states.figures(each) for name, each in samples.items()}
        for name in figures:
            siblings = (other for other in samples if product[other] == product[name])
            if any(outclasses(row, figures[other], figures[name]) for other in siblings):
                del samples[name]
                results.given_up.add((row, name))


def run_round(
    results: Measurements, contenders: Sequence[Contender], wanted: Sequence[tuple[Row, str]]
) -> None:
    due = [entry for entry in wanted if entry not in results.given_up]
    # A new order each round, so that no contender keeps meeting the same state.
    for contender in random.sample(contenders, len(contenders)):
        for job in jobs(
            [row for row, name in due if name == contender.name and contender.runs(row)]
        ):
            run_job(results, contender, job)
    keep_best_variants(results, contenders)


def gaps(results: Measurements) -> list[tuple[Row, str]]:
    """Who still has too few samples in the state in which a row will be compared."""
    states = results.states()
    return [
        (row, name)
        for row in results.samples
        if row.follows_hop
        for _, table in results.by_state(row, states)[:1]
        for name, figures in table.items()
        if len(figures) < ENOUGH_SAMPLES and (row, name) not in results.given_up
    ]


def measure(rows: Sequence[Row], contenders: Sequence[Contender], rounds: int) -> Measurements:
    """Runs the planned rounds, then up to as many again for those who lack samples."""
    results = Measurements()
    names = {contender.name for contender in contenders}
    cheap = [row for row in rows if row.follows_hop and row.threads == 1 and not row.baseline]
    for number in range(1, rounds + 1):
        print(f"round {number} of {rounds}", file=sys.stderr)
        due = rows if number <= math.ceil(rounds * COSTLY_ROUNDS) else cheap
        run_round(results, contenders, [(row, name) for row in due for name in names])
    for _ in range(rounds):
        if not (lacking := gaps(results)):
            break
        print(f"extra round for {len(lacking)} figures that lack samples", file=sys.stderr)
        run_round(results, contenders, lacking)
    return results
