"""Interleaves the launches of all contenders, and keeps what they yield."""

import random
import sys
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field

from .contenders import Contender, Role
from .launch import LaunchError, Sample, TooSlowError, launch
from .states import States
from .workloads import Row

ENOUGH_SAMPLES = 3
# Rows without a state need fewer rounds, and their launches are the slowest.
STATELESS_ROUNDS = 3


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
        grouped[row.ranks, row.cores, row.whole_command and row.name].append(row)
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
    for number in range(1, rounds + 1):
        print(f"round {number} of {rounds}", file=sys.stderr)
        due = [row for row in rows if row.follows_hop or number <= STATELESS_ROUNDS]
        run_round(results, contenders, [(row, name) for row in due for name in names])
    for _ in range(rounds):
        if not (lacking := gaps(results)):
            break
        print(f"extra round for {len(lacking)} figures that lack samples", file=sys.stderr)
        run_round(results, contenders, lacking)
    return results
