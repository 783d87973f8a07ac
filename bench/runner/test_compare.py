"""Run with: python3 -m unittest discover -s bench -t bench"""

import unittest
from dataclasses import replace
from pathlib import Path

from .cli import select_rows
from .compare import Comparison, compare
from .contenders import Contender, Role, Settings, peers
from .launch import Sample
from .measure import Measurements, gaps, keep_best_variants
from .report import as_tables
from .states import States
from .workloads import SAME_HOST, TCP, Row

NEAR = 0.07
FAR = 0.27

LATENCY = Row(
    name="latency",
    family="messages",
    transport=SAME_HOST,
    unit="µs",
    higher_is_better=False,
    whole_command=False,
    follows_hop=True,
    ranks=2,
    threads=1,
    workers=1,
    cores=0,
    rivals="mpi",
    baseline="",
    ratio=2,
    ceiling=0,
    polling_ceiling=0,
    bare_ratio=0,
    surcharge=0,
)
RATE = replace(LATENCY, name="rate", unit="M/s", higher_is_better=True)

Seen = dict[str, list[Sample]]


def at(hop: float, *figures: float) -> list[Sample]:
    return [Sample(figure, hop, hop) for figure in figures]


def contenders(seen: Seen) -> list[Contender]:
    roles = {"cofab": Role.COFAB, "plain": Role.PLAIN, "bare": Role.BARE}
    return [
        Contender(name, roles.get(name, Role.PEER), SAME_HOST, Path(), Settings(), league="mpi")
        for name in seen
    ]


def lines(row: Row, seen: Seen) -> list[Comparison]:
    return list(compare([row], contenders(seen), Measurements({row: seen})))


def verdicts(row: Row, seen: Seen) -> list[tuple[float | None, bool | None]]:
    return [(line.ratio, line.met) for line in lines(row, seen)]


class SelectionTest(unittest.TestCase):
    PUT = replace(LATENCY, name="put_8", family="windows", transport=TCP)

    def test_rows_are_chosen_by_name_pattern_or_family(self) -> None:
        rows = [LATENCY, RATE, self.PUT]
        self.assertEqual(select_rows([], rows), rows)
        self.assertEqual(select_rows(["messages"], rows), [LATENCY, RATE])
        self.assertEqual(select_rows(["windows", "ra*"], rows), [RATE, self.PUT])

    def test_points_of_the_sweep_are_chosen_by_series_or_by_name(self) -> None:
        rows = [replace(LATENCY, name=name) for name in ("ring@8", "ring@100", "ring_late@8")]
        self.assertEqual(select_rows(["ring"], rows), rows[:2])
        self.assertEqual(select_rows(["*@8"], rows), [rows[0], rows[2]])

    def test_an_unknown_name_lists_the_choices(self) -> None:
        with self.assertRaisesRegex(SystemExit, "'window'.*windows, put_8"):
            select_rows(["window"], [self.PUT])

    def test_peers_that_would_cut_a_corner_sit_out(self) -> None:
        def rivals(row: Row) -> set[str]:
            return {peer.name for peer in peers(TCP, Path(), Path()) if peer.runs(row)}

        plain = rivals(replace(LATENCY, transport=TCP))
        self.assertEqual(plain - rivals(replace(self.PUT, name="get_8")), {"openmpi5-ob1"})
        self.assertEqual(plain - rivals(self.PUT), {"openmpi5-ob1", "mpich5-ofi"})
        self.assertEqual(rivals(self.PUT) - plain, {"mpich5-ofi/messages"})


class StatesTest(unittest.TestCase):
    def test_close_hops_are_one_state_and_distant_ones_two(self) -> None:
        samples = at(0.06, 1) + at(NEAR, 2) + at(0.08, 3) + at(FAR, 4)
        self.assertEqual(States(samples).figures(samples), {NEAR: [1, 2, 3], FAR: [4]})

    def test_a_sample_during_which_the_state_changed_is_dropped(self) -> None:
        samples = [*at(NEAR, 1), Sample(2, NEAR, FAR)]
        self.assertEqual(States(samples).figures(samples), {NEAR: [1]})

    def test_whoever_lacks_samples_in_the_chosen_state_runs_again(self) -> None:
        seen = {"cofab": at(NEAR, 1, 1, 1), "a": at(NEAR, 2) + at(FAR, 6, 6, 6)}
        self.assertEqual(gaps(Measurements({LATENCY: seen})), [(LATENCY, "a")])


class VerdictTest(unittest.TestCase):
    def test_the_best_peer_is_the_lowest_latency_or_the_highest_rate(self) -> None:
        seen = {"cofab": at(NEAR, 2), "a": at(NEAR, 8), "b": at(NEAR, 4)}
        self.assertEqual(verdicts(LATENCY, seen), [(2, True)])
        self.assertEqual(verdicts(RATE, seen), [(0.25, False)])

    def test_medians_are_compared(self) -> None:
        seen = {"cofab": at(NEAR, 1, 2, 90), "a": at(NEAR, 1, 3, 4)}
        self.assertEqual(verdicts(LATENCY, seen), [(1.5, False)])

    def test_the_state_that_has_everyone_comes_first(self) -> None:
        seen = {"cofab": at(NEAR, 1, 1, 1, 1) + at(FAR, 3), "a": at(FAR, 3)}
        found = [(line.hop, line.best_covered, line.ratio) for line in lines(LATENCY, seen)]
        self.assertEqual(found, [(FAR, True, 1), (NEAR, False, None)])

    def test_there_is_no_verdict_while_a_peer_is_unseen(self) -> None:
        seen = {"cofab": at(NEAR, 1), "a": at(NEAR, 9), "b": at(FAR, 1)}
        self.assertEqual(verdicts(LATENCY, seen), [(None, None), (None, None)])

    def test_a_ceiling_needs_no_peer(self) -> None:
        row = replace(LATENCY, ratio=0, ceiling=1)
        self.assertEqual(verdicts(row, {"cofab": at(0, 0.9)}), [(None, True)])
        self.assertEqual(verdicts(row, {"cofab": at(0, 1)}), [(None, False)])

    def test_the_bare_loop_has_its_own_line_and_is_never_the_best_peer(self) -> None:
        seen = {"cofab": at(NEAR, 2), "a": at(NEAR, 4), "bare": at(NEAR, 1)}
        row = replace(LATENCY, bare_ratio=0.95)
        self.assertEqual(verdicts(row, seen), [(2, True), (0.5, False)])

    def test_a_surcharge_counts_from_the_baseline_in_the_same_state(self) -> None:
        row = replace(LATENCY, ratio=0, rivals="", baseline="latency_8", surcharge=0.5)
        seen = {"cofab": at(NEAR, 0.7) + at(FAR, 0.7), "plain": at(NEAR, 0.1) + at(FAR, 0.3)}
        found = {line.hop: line.met for line in lines(row, seen)}
        self.assertEqual(found, {NEAR: False, FAR: True})

    def test_unseen_peers_are_counted_and_not_listed(self) -> None:
        seen = {"cofab": at(NEAR, 1, 1) + at(FAR, 3)} | {f"p{i}": at(FAR, 6) for i in range(30)}
        text = as_tables(lines(LATENCY, seen), [], markdown=False, every_peer=False)
        self.assertIn("30 unseen", text)
        self.assertLess(max(map(len, text.splitlines())), 120)


class VariantsTest(unittest.TestCase):
    def kept(self, seen: Seen) -> list[str]:
        results = Measurements({RATE: dict(seen)})
        keep_best_variants(results, contenders(seen))
        return list(results.samples[RATE])

    def test_a_variant_yields_only_to_one_of_the_same_peer(self) -> None:
        seen = {"a/x": at(NEAR, 1), "a/y": at(NEAR, 9), "b/x": at(NEAR, 1)}
        self.assertEqual(self.kept(seen), ["a/y", "b/x"])

    def test_a_narrow_lead_needs_many_samples(self) -> None:
        seen = {"a/x": at(NEAR, 10), "a/y": at(NEAR, 11)}
        self.assertEqual(self.kept(seen), ["a/x", "a/y"])
        self.assertEqual(self.kept({name: each * 9 for name, each in seen.items()}), ["a/y"])

    def test_variants_are_not_compared_across_states(self) -> None:
        self.assertEqual(self.kept({"a/x": at(FAR, 1), "a/y": at(NEAR, 3)}), ["a/x", "a/y"])
