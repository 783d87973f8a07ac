"""Prints comparisons as text, Markdown or JSON."""

import json
from collections.abc import Iterator, Sequence
from dataclasses import asdict

from .compare import Comparison, Figure

HEADINGS = (
    "workload",
    "transport",
    "cofab",
    "best peer",
    "its figure",
    "ratio",
    "target",
    "result",
    "hop",
    "samples",
)


def number(value: float) -> str:
    """Three significant digits, and no exponent."""
    return f"{value:.0f}" if value >= 99.95 else f"{value:#.3g}"


def quantity(figure: Figure | None, unit: str) -> str:
    return f"{number(figure.median)} {unit}" if figure else "-"


def target(line: Comparison) -> str:
    if line.ceiling:
        return f"under {line.ceiling:g} {line.unit}"
    if line.surcharge:
        return f"under +{line.surcharge:g} {line.unit}"
    return f"{line.target_ratio:g}×" if line.target_ratio else "-"


def result(line: Comparison) -> str:
    if line.met is not None:
        return "met" if line.met else "MISSED"
    if line.cofab is None:
        return "no samples"
    return f"{len(line.absent)} unseen" if line.absent else "-"


def cells(line: Comparison, every_peer: bool) -> Iterator[Sequence[str]]:
    best = line.rivals[0] if line.rivals else None
    yield (
        line.workload,
        line.transport,
        quantity(line.cofab, line.unit),
        best.who if best else "-",
        quantity(best, line.unit),
        "-" if line.ratio is None else f"{number(line.ratio)}×",
        target(line),
        result(line),
        "-" if line.hop is None else f"{line.hop:.2f} µs",
        " / ".join(str(figure.samples) if figure else "-" for figure in (line.cofab, best)),
    )
    for other in line.rivals[1:] if every_peer else ():
        figure = quantity(other, line.unit)
        yield ("", "", "", other.who, figure, "", "", "", "", f"- / {other.samples}")


def table(body: Sequence[Sequence[str]], markdown: bool) -> str:
    widths = [max(map(len, column)) for column in zip(HEADINGS, *body, strict=True)]
    rule = ["-" * width for width in widths]
    padded = (map(str.ljust, row, widths) for row in (HEADINGS, rule, *body))
    if markdown:
        return "\n".join(f"| {' | '.join(row)} |" for row in padded)
    return "\n".join("  ".join(row).rstrip() for row in padded)


def as_tables(
    lines: Sequence[Comparison], notes: Sequence[str], *, markdown: bool, every_peer: bool
) -> str:
    """The headline table, then one for each other configuration of cofab, then the notes."""
    parts = []
    for side, headline in dict.fromkeys((line.side, line.headline) for line in lines):
        if not headline:
            parts.append(f"{side}:")
        body = [row for line in lines if line.side == side for row in cells(line, every_peer)]
        parts.append(table(body, markdown))
    if notes:
        parts.append("\n".join(f"- {note}" for note in notes))
    return "\n\n".join(parts)


def as_json(lines: Sequence[Comparison], notes: Sequence[str]) -> str:
    return json.dumps({"rows": [asdict(line) for line in lines], "notes": notes}, indent=2)
