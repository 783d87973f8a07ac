"""The command line of bench/run."""

import argparse
import os
import signal
import sys
from collections.abc import Iterable, Sequence
from fnmatch import fnmatchcase
from pathlib import Path

from . import build, report
from .compare import compare
from .contenders import Contender, Role, own_sides, peers, second_libfabric
from .load import LoadWatch
from .measure import measure
from .workloads import TCP, TRANSPORTS, Row, load_rows


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        prog="bench/run",
        description="Measures cofab beside its peers. Names may be patterns, such as 'latency_*'.",
    )
    add = parser.add_argument
    add(
        "workloads",
        nargs="*",
        metavar="WORKLOAD",
        help="a row, or a family such as 'windows' (default: all)",
    )
    add("--sweep", action="store_true", help="run the series of the sweep, not the table's rows")
    add("-t", "--transport", choices=TRANSPORTS, help="default: both")
    who = parser.add_mutually_exclusive_group().add_argument
    who("-p", "--peer", action="append", default=[], help="only this peer; may be repeated")
    who("--only-cofab", action="store_true", help="run no peer and no bare libfabric loop")
    add("-r", "--rounds", type=int, default=5, help="launches of each contender (default: 5)")
    add("--every-peer", action="store_true", help="show each peer's figure, not just the best")
    add("--every-state", action="store_true", help="show each state of the cores that was seen")
    add("--format", choices=("text", "markdown", "json"), default="text")
    add("--plot", type=Path, metavar="FILE", help="also draw the results, as .svg or .png")
    add("--build-dir", type=Path, help="use the programs already built there, not a release build")
    arguments = parser.parse_args()
    if arguments.rounds < 1:
        parser.error("--rounds must be at least 1")
    return arguments


def select(kind: str, patterns: Sequence[str], known: Iterable[str]) -> set[str]:
    """The names that match, or all of them if there is no pattern."""
    names = list(dict.fromkeys(known))
    chosen: set[str] = set()
    for pattern in patterns or ["*"]:
        matches = [name for name in names if fnmatchcase(name, pattern)]
        if not matches:
            sys.exit(f"bench/run: no {kind} matches '{pattern}'. Choose from: {', '.join(names)}")
        chosen.update(matches)
    return chosen


def select_rows(patterns: Sequence[str], rows: Sequence[Row]) -> list[Row]:
    """The rows whose name, series or family matches."""
    groups = [name for row in rows for name in (row.family, row.series or row.name)]
    points = [row.name for row in rows if any("@" in pattern for pattern in patterns)]
    chosen = select("workload", patterns, [*groups, *points])
    return [row for row in rows if chosen & {row.name, row.series, row.family}]


def enlist(
    arguments: argparse.Namespace, transports: Sequence[str], build_dir: Path
) -> tuple[list[Contender], list[str]]:
    """The contenders, ready to launch, and a note on each that had to be left out."""
    deps = Path(os.environ.get("COFAB_DEPS") or build.REPOSITORY / ".deps").resolve()
    programs = build_dir / "bin"
    contenders = [side for each in transports for side in own_sides(each, programs, deps)]
    missing = ["libfabric 2.6"] if TCP in transports and not second_libfabric(deps).is_dir() else []
    if arguments.only_cofab:
        contenders = [side for side in contenders if side.role is not Role.BARE]
    else:
        known = [peer for each in transports for peer in peers(each, programs, deps)]
        chosen = select("peer", arguments.peer, (peer.product for peer in known))
        for peer in (peer for peer in known if peer.product in chosen):
            if not peer.installed():
                missing.append(peer.product)
                continue
            if peer.mpi:
                build.build_twin(peer.mpi, peer.program, build_dir)
            contenders.append(peer)
    advice = "left out, because it is not installed; run bench/install-peers"
    return contenders, [f"{name}: {advice}" for name in dict.fromkeys(missing)]


def run(arguments: argparse.Namespace) -> int:
    if arguments.plot:
        from . import plot  # Only those who ask for a plot need matplotlib.
    print("building", file=sys.stderr)
    if arguments.build_dir is None:
        build.build_cofab()
    build_dir = (arguments.build_dir or build.RELEASE).resolve()
    rows = [
        row
        for row in load_rows(build_dir / "bin")
        if arguments.transport in (None, row.transport) and bool(row.series) == arguments.sweep
    ]
    rows = select_rows(arguments.workloads, rows)
    transports = list(dict.fromkeys(row.transport for row in rows))
    contenders, notes = enlist(arguments, transports, build_dir)

    load = LoadWatch()
    results = measure(rows, contenders, arguments.rounds)
    notes += results.notes + load.warnings()
    lines = list(compare(rows, contenders, results))
    if arguments.format == "json":
        print(report.as_json(lines, notes))
    else:
        shown = [line for line in lines if line.best_covered or arguments.every_state]
        markdown = arguments.format == "markdown"
        print(report.as_tables(shown, notes, markdown=markdown, every_peer=arguments.every_peer))
    if arguments.plot:
        plot.draw(lines, arguments.plot)
    return 1 if results.failed else 0


def main() -> int:
    # Unwinding is what stops the job under way.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        return run(parse_arguments())
    except KeyboardInterrupt:
        return 128 + signal.SIGINT
    except OSError as error:
        sys.exit(f"bench/run: {error}")
