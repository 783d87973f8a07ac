#!/usr/bin/env python3
"""Measures the demos beside their MPI twins. README.md in this folder describes the rows."""

import argparse
import os
import random
import re
import shlex
import signal
import subprocess
import sys
import tempfile
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[1]))

from runner import build, report
from runner.cli import select
from runner.compare import compare
from runner.contenders import Contender, Mpi, Role, own_sides, peers
from runner.launch import (
    FOREIGN_SETTINGS,
    TIME_LIMIT_SECONDS,
    LaunchError,
    Sample,
    TooSlowError,
    execute,
    launch,
)
from runner.load import LoadWatch
from runner.measure import Measurements, gaps
from runner.workloads import SAME_HOST, TCP, TRANSPORTS, Row, load_rows

HERE = Path(__file__).resolve().parent
PROGRAMS = build.RELEASE / "bin"


@dataclass(frozen=True)
class Demo:
    name: str
    figure: str  # Finds it in the output.
    unit: str
    higher_is_better: bool

    @property
    def program(self) -> Path:
        return PROGRAMS / f"cofab-{self.name}"

    @property
    def model(self) -> Path:
        """The library that the demo and its twins share."""
        return build.RELEASE / "apps" / self.name / f"libcofab_{self.name}_model.a"


HEAT = Demo("heat", r"([\d.]+) µs per step", "µs", higher_is_better=False)
BFS = Demo("bfs", r"([\d.]+) million traversed", "M/s", higher_is_better=True)


@dataclass(frozen=True)
class Match:
    """A demo against one of its twins. The options and the target depend on the transport."""

    demo: Demo
    twin: str
    options: Mapping[str, str]
    targets: Mapping[str, float]

    def twin_for(self, mpi: Mpi) -> Path:
        return PROGRAMS / f"cofab-twin-{self.twin}-{mpi.name}"


def both(value: float) -> dict[str, float]:
    return dict.fromkeys(TRANSPORTS, value)


def plate(side: int, steps: int, steps_over_tcp: int) -> dict[str, str]:
    common = f"--check --picture '' --rows {side} --columns {side} --steps"
    return {SAME_HOST: f"{common} {steps}", TCP: f"{common} {steps_over_tcp}"}


SMALL_PLATE = plate(32, 50_000, 5_000)
LARGE_PLATE = plate(1024, 300, 300)
GRAPH = "--scale 16 --searches 4"
# The plain twin needs smaller graphs to finish in time.
PLAIN_GRAPHS = {SAME_HOST: "--scale 14 --searches 4", TCP: "--scale 12 --searches 2"}

MATCHES = {
    "heat_small": Match(HEAT, "heat_pscw", SMALL_PLATE, both(1)),
    "heat_large": Match(HEAT, "heat_pscw", LARGE_PLATE, both(0.95)),
    "heat_small_messages": Match(HEAT, "heat_messages", SMALL_PLATE, both(0)),
    "heat_large_messages": Match(HEAT, "heat_messages", LARGE_PLATE, both(0)),
    "bfs_plain": Match(BFS, "bfs_plain", PLAIN_GRAPHS, {SAME_HOST: 3, TCP: 10}),
    "bfs_aggregated": Match(BFS, "bfs_aggregated", dict.fromkeys(TRANSPORTS, GRAPH), both(0.75)),
}


def as_row(name: str, transport: str, latency: Row) -> Row:
    """Describes a match as the benchmark's rows do, whose family decides who can take part."""
    match = MATCHES[name]
    return replace(
        latency,
        name=name,
        family="windows" if match.twin == "heat_pscw" else latency.family,
        transport=transport,
        unit=match.demo.unit,
        higher_is_better=match.demo.higher_is_better,
        ratio=match.targets[transport],
    )


def build_twin(match: Match, mpi: Mpi) -> None:
    """Links the demo's own object code, so that the two compute alike."""
    program, source = match.twin_for(mpi), HERE / f"{match.twin}.cpp"
    inputs = [source, match.demo.model, *HERE.glob("*.hpp")]
    if program.exists() and program.stat().st_mtime > max(p.stat().st_mtime for p in inputs):
        return
    _, *flags = shlex.split(subprocess.check_output([mpi.wrapper, "-show"], text=True))
    run_paths = [f"-Wl,-rpath,{flag[2:]}" for flag in flags if flag.startswith("-L")]
    options = ["-std=c++20", "-O3", "-DNDEBUG", "-DOMPI_SKIP_MPICXX", "-DMPICH_SKIP_MPICXX"]
    parts: list[str | Path] = ["-Iapps", source, match.demo.model, "-lfmt", "-lpng"]
    compiler = build.configured_compiler(build.RELEASE)
    build.run_quietly(compiler, *options, *parts, "-o", program, *flags, *run_paths)


def run_once(row: Row, contender: Contender) -> float:
    match = MATCHES[row.name]
    program = match.twin_for(contender.mpi) if contender.mpi else match.demo.program
    settings = contender.launch + contender.roomy
    options = shlex.split(match.options[row.transport])
    command = [*settings.args, "-n", str(row.ranks), str(program), *options]
    env = {k: v for k, v in os.environ.items() if not k.startswith(FOREIGN_SETTINGS)}
    with tempfile.TemporaryDirectory(prefix="cofab-bench-") as scratch:
        output, _ = execute(command, {**env, **settings.env}, scratch, TIME_LIMIT_SECONDS)
    if found := re.search(match.demo.figure, output):
        return float(found[1])
    raise LaunchError("printed no figure")


def measure(
    entries: Sequence[tuple[Row, Contender]], rounds: int, probe: tuple[Contender, Row]
) -> Measurements:
    """Runs the planned rounds, then up to as many again for those who lack samples."""

    def time_hop() -> float:
        contender, latency = probe
        return launch(contender, [latency])[latency][-1].hop_after

    results = Measurements()
    hop = time_hop()
    for number in range(2 * rounds):
        lacking = gaps(results)
        due = [(row, who) for row, who in entries if number < rounds or (row, who.name) in lacking]
        for row, who in random.sample(due, len(due)):
            if (row, who.name) in results.given_up:
                continue
            try:
                sample = Sample(run_once(row, who), hop, hop := time_hop())
                results.samples[row].setdefault(who.name, []).append(sample)
            except LaunchError as error:
                results.notes.append(f"{who.name}, {row.transport}, {row.name}: {error}")
                results.given_up.add((row, who.name))
                results.failed |= not (isinstance(error, TooSlowError) and who.role is Role.PEER)
    return results


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("rows", nargs="*", metavar="ROW", help="a name, or a pattern such as 'heat_*'")
    add("-t", "--transport", choices=TRANSPORTS, help="default: both")
    add("-p", "--peer", action="append", default=[], help="only this peer; may be repeated")
    add("-r", "--rounds", type=int, default=5, help="launches of each contender (default: 5)")
    add("--every-peer", action="store_true", help="show each peer's figure, not just the best")
    arguments = parser.parse_args()
    if arguments.rounds < 1:
        parser.error("--rounds must be at least 1")
    return arguments


def main() -> int:
    arguments = parse_arguments()
    names = select("row", arguments.rows, MATCHES)
    transports = [each for each in TRANSPORTS if arguments.transport in (None, each)]
    deps = Path(os.environ.get("COFAB_DEPS") or build.REPOSITORY / ".deps").resolve()
    known = [peer for each in transports for peer in peers(each, PROGRAMS, deps) if peer.mpi]
    products = select("peer", arguments.peer, (peer.product for peer in known))
    rivals = [peer for peer in known if peer.product in products and peer.installed()]
    missing = sorted(products - {peer.product for peer in rivals})

    print("building", file=sys.stderr)
    build.build_cofab()
    demos = {MATCHES[name].demo.program.name for name in names}
    build.run_quietly("cmake", "--build", build.RELEASE, "--target", *demos)
    latency = next(row for row in load_rows(PROGRAMS) if row.name == "latency_8")
    rows = [as_row(name, each, latency) for each in transports for name in MATCHES if name in names]
    ours = {
        each: side
        for each in TRANSPORTS
        for side in own_sides(each, PROGRAMS, deps)
        if side.role is Role.COFAB and side.headline
    }
    contenders = [*ours.values(), *rivals]
    entries = [(row, who) for row in rows for who in contenders if who.runs(row)]
    for row, who in entries:
        if who.mpi:
            build_twin(MATCHES[row.name], who.mpi)

    print("measuring", file=sys.stderr)
    load = LoadWatch()
    results = measure(entries, arguments.rounds, (ours[SAME_HOST], latency))
    notes = [f"{name} is not installed; run bench/install-peers" for name in missing]
    notes += results.notes + load.warnings()
    lines = [line for line in compare(rows, contenders, results) if line.best_covered]
    print(report.as_tables(lines, notes, markdown=False, every_peer=arguments.every_peer))
    return 1 if results.failed else 0


if __name__ == "__main__":
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # Unwinding stops the job under way.
    try:
        sys.exit(main())
    except KeyboardInterrupt:
        sys.exit(128 + signal.SIGINT)
