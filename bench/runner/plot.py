"""Draws comparisons: the table as bars, and the sweep as a panel for each series."""

import math
from collections import Counter, defaultdict
from collections.abc import Sequence
from pathlib import Path

import matplotlib
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.figure import Figure

from .compare import Comparison
from .workloads import SAME_HOST, TCP, TRANSPORTS, split_point

LABELS = {SAME_HOST: "one host", TCP: "TCP"}
COLOURS = {SAME_HOST: "#1f6fb2", TCP: "#d9822b"}
PANELS_PER_ROW = 4


def against_peers(lines: Sequence[Comparison]) -> list[Comparison]:
    """Leaves out the second libfabric, and where cofab is set against a bare loop or itself."""
    own = ("bare", "plain")
    return [
        line for line in lines if line.headline and not any(r.who in own for r in line.rivals[:1])
    ]


def in_usual_state(lines: Sequence[Comparison]) -> list[Comparison]:
    """A curve that mixed the states of the cores would show cliffs that are not there."""
    states = Counter(line.hop for line in lines if line.cofab and not line.absent)
    usual = max(states, key=states.__getitem__, default=None)
    return [line for line in lines if line.hop == usual]


def mark_ratios(axis: Axis, ratios: Sequence[float]) -> None:
    low, high = min(*ratios, 0.5), max(*ratios, 2)
    ticks = [2.0**n for n in range(math.floor(math.log2(low)), math.ceil(math.log2(high)) + 1)]
    ticks = ticks[:: len(ticks) // 8 + 1]
    axis.set_ticks(ticks, [f"{tick:.3g}×" for tick in ticks])
    axis.set_ticks([], minor=True)


def draw_table(figure: Figure, lines: Sequence[Comparison]) -> None:
    rated = [(line, line.ratio) for line in lines if line.best_covered and line.ratio]
    # A waiting rank's share of a core is set against a ceiling, and would dwarf the rest.
    rated = [(line, ratio) for line, ratio in rated if not line.ceiling]
    names = list(dict.fromkeys(line.workload for line, _ in rated))
    figure.set_size_inches(9, 1 + 0.2 * len(names))
    for panel, transport in zip(figure.subplots(1, 2, sharey=True), TRANSPORTS, strict=True):
        shown = [(line, ratio) for line, ratio in rated if line.transport == transport]
        for line, ratio in shown:
            place = names.index(line.workload)
            panel.barh(place, ratio - 1, left=1, color=COLOURS[transport])
            if line.target_ratio:
                panel.plot(line.target_ratio, place, "k|")
        panel.set(xscale="log", title=LABELS[transport], ylim=(len(names), -1))
        panel.set_yticks(range(len(names)), names)
        mark_ratios(panel.xaxis, [1, *(ratio for _, ratio in shown)])
        panel.grid(axis="x", alpha=0.3)
    figure.suptitle("cofab against the best peer: right of 1× is ahead, and | marks the target")


def draw_series(panel: Axes, series: str, lines: Sequence[Comparison]) -> None:
    crowd = series.startswith("beside_")
    values = []
    for transport in TRANSPORTS:
        points = [
            (split_point(line.workload)[1], value)
            for line in lines
            if line.transport == transport and line.cofab
            if (value := line.cofab.median if crowd else line.ratio)
        ]
        # A logarithmic axis has no place for 0 bytes.
        points = [(position, value) for position, value in points if position or crowd]
        if points:
            panel.plot(*zip(*points, strict=True), ".-", color=COLOURS[transport])
            values += [value for _, value in points]
    panel.set(title=series, yscale="log")
    panel.grid(alpha=0.3)
    if crowd:
        panel.set_xscale("symlog", linthresh=1)
        panel.set(xlabel="how many", ylabel="µs", xlim=(0, None))
        panel.set_yticks([0.03, 0.1, 1, 10], ["0.03", "0.1", "1", "10"])
    else:
        panel.set(xscale="log", xlim=(0.7, 1e8))
        panel.set_xticks([8, 2**10, 2**17, 2**24], ["8 B", "1 KiB", "128 KiB", "16 MiB"])
        panel.axhline(1, color="black", linewidth=0.8)
        mark_ratios(panel.yaxis, [1, *values])
    panel.minorticks_off()


def draw_sweep(figure: Figure, lines: Sequence[Comparison]) -> None:
    grouped = defaultdict(list)
    for line in [*in_usual_state([x for x in lines if x.hop]), *(x for x in lines if not x.hop)]:
        grouped[split_point(line.workload)[0]].append(line)
    rows = math.ceil(len(grouped) / PANELS_PER_ROW)
    figure.set_size_inches(12, 0.5 + 1.8 * rows)
    for place, (series, members) in enumerate(grouped.items(), 1):
        draw_series(figure.add_subplot(rows, PANELS_PER_ROW, place), series, members)
    figure.suptitle("cofab against the best peer: above 1× is ahead. Blue is one host, orange TCP.")


def draw(lines: Sequence[Comparison], path: Path) -> None:
    matplotlib.rcParams.update({"font.size": 8, "svg.fonttype": "none", "svg.hashsalt": "cofab"})
    figure = Figure(layout="constrained")
    swept = any(split_point(line.workload)[0] for line in lines)
    (draw_sweep if swept else draw_table)(figure, against_peers(lines))
    figure.savefig(path, metadata={"Date": None} if path.suffix == ".svg" else None)
