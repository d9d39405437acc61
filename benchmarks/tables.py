"""Results as Markdown: times beside peers for times.md, and against targets for the scorecards.

A time stands in one of the two. `in_manual` says which.
"""

import re
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from benchmarks.apart import TIMED_APART
from benchmarks.labels import IN_MANUAL, label
from benchmarks.timing import Measurement

EVERY_CASE = {"metrics-f64", "cpu-metrics", "cpu-cosine", "cpu-losses"}  # Their cases are unalike.


class Run(NamedTuple):
    """One row's results on one GPU, or on one CPU with one instruction set."""

    row: str
    cases: list[Measurement]
    failed: bool
    hardware: str
    heading: str  # Tells the hardware apart from that of the row's other runs.
    version: str
    libraries: str


def figure(value: float) -> str:
    """To three significant digits."""
    rounded = float(f"{value:.3g}")
    return f"{rounded:,.0f}" if rounded >= 100 else f"{rounded:g}"


def bold(text: str, if_so: bool) -> str:
    return f"**{text}**" if if_so else text


def table(headings: list[str], lines: Iterable[list[str]]) -> str:
    rule = ["---"] * len(headings)
    return "".join(f"| {' | '.join(cells)} |\n" for cells in [headings, rule, *lines])


def error_of(case: Measurement) -> str:
    text = f"{case.error:.0e}" if case.error else "0"
    return text if case.correct else f"**{text}, wrong**"


def raced(runs: Iterable[Run]) -> list[Measurement]:
    """The cases in which a peer was timed."""
    return [case for run in runs for case in run.cases if case.peer]


def least_favourable(run: Run) -> Measurement:
    """The case with the least speed-up, or the row's own case if no peer was timed."""
    return min(raced([run]), key=lambda case: case.ratio, default=run.cases[0])


def in_manual(runs: list[Run]) -> set[tuple[str, str]]:
    """By row and variant: each row's least favourable case, every loss and every wrong result."""
    return {
        (case.row, case.variant)
        for run in runs
        for case in run.cases
        if (case is least_favourable(run) and run.row in IN_MANUAL)
        or run.row in EVERY_CASE
        or (case.peer and case.ratio < 1)
        or not case.correct
    }


def untimed_peers(runs: list[Run]) -> str:
    """The libraries that the benchmarks know of, but that the speed-ups leave out."""

    def libraries(names: Iterable[str]) -> set[str]:
        firsts = (re.split(r"[ ,]|\.(?=\D)", name)[0] for name in names)
        return {{"torch": "PyTorch", "jax": "JAX"}.get(first, first) for first in firsts}

    cases = [case for run in runs for case in run.cases]
    absent = libraries(name for case in cases for name in case.absent_peers)
    absent -= libraries(name for case in cases for name in case.peers_ms)
    return f"Not timed: {', '.join(sorted(absent, key=str.lower))}." if absent else ""


def losses(runs: list[Run]) -> str:
    ratios = [case.ratio for case in raced(runs)]
    lost = sum(ratio < 1 for ratio in ratios)
    return f"A peer was faster in {lost} of {len(ratios)} comparisons." * bool(ratios)


def where(runs: list[Run]) -> str:
    """The hardware and gpukern's version. Rows from one machine may come from several files."""
    places = dict.fromkeys(f"{run.hardware}, with gpukern {run.version}" for run in runs)
    return f"Measured on {'; and on '.join(places)}."


def omissions(rows: list[str], runs: list[Run], names: dict[str, str]) -> list[str]:
    """Sentences on the rows that failed or have no figures."""

    def listed(chosen: Iterable[str]) -> str:
        """By their labels, except where a label needs a case to complete it."""
        return "; ".join(row if "{" in names.get(row, "{") else names[row] for row in chosen)

    failed = listed(dict.fromkeys(run.row for run in runs if run.failed))
    absent = listed(row for row in rows if all(run.row != row for run in runs))
    return [f"**Failed:** {failed}." * bool(failed), f"Not measured: {absent}." * bool(absent)]


def paragraph(*sentences: str) -> str:
    return " ".join(filter(None, sentences)) + "\n"


def timing_cells(case: Measurement | None, peer: str, first: bool) -> list[str]:
    """gpukern's time, which stands only beside the first peer; that peer's; and their ratio."""
    if case is None:
        return ["not measured" * first, "", ""]
    own = (figure(case.ms) + " **wrong**" * (not case.correct)) * first
    if peer not in case.peers_ms:
        return [own, "", ""]
    ratio = case.peers_ms[peer] / case.ms
    return [own, figure(case.peers_ms[peer]), bold(f"{figure(ratio)}x", ratio < 1)]


def comparison(runs: list[Run], labels: dict[str, str]) -> str:
    """A line for each case and peer, with the runs on different hardware side by side."""
    shown, headings = in_manual(runs), {run.hardware: run.heading for run in runs}
    cases: dict[tuple[str, str], dict[str, Measurement]] = {}
    for run in runs:
        for case in run.cases:
            if (case.row, case.variant) in shown:
                cases.setdefault((case.row, case.variant), {})[run.hardware] = case

    def lines() -> Iterator[list[str]]:
        for on in cases.values():
            times = {peer: ms for case in on.values() for peer, ms in case.peers_ms.items()}
            workload = label(labels, next(iter(on.values())))
            for i, peer in enumerate(sorted(times, key=times.__getitem__) or [""]):
                cells = (timing_cells(on.get(hardware), peer, i == 0) for hardware in headings)
                yield [workload * (i == 0), peer, *(cell for three in cells for cell in three)]

    titles = ["Workload", "Peer"]
    for heading in headings.values():
        titles += [f"{heading if len(headings) > 1 else 'gpukern'} ms", "Peer's ms", "Speed-up"]
    if not raced(runs):  # Leave out the peers' columns.
        titles, *rest = ([cells[0], *cells[2::3]] for cells in [titles, *lines()])
        return table(titles, rest)
    return table(titles, lines())


def times(rows: list[str], runs: list[Run]) -> str:
    """For times.md."""
    notes = paragraph(where(runs), untimed_peers(runs), *omissions(rows, runs, IN_MANUAL))
    return f"{comparison(runs, IN_MANUAL)}\n{notes}"


def apart(rows: list[str], runs: list[Run]) -> str:
    def cells(case: Measurement) -> list[str]:
        peer, ms = TIMED_APART[case.row]
        return [case.row, peer, figure(ms), bold(f"{figure(ms / case.ms)}x", ms < case.ms)]

    cases = (run.cases[0] for run in runs if run.row in TIMED_APART and run.cases)
    return table(["[Row](README.md#workloads)", "Peer", "Peer's ms", "Speed-up"], map(cells, cases))


def scorecard(rows: list[str], runs: list[Run]) -> str:
    """A table for each machine, of every case against its target."""
    shown = in_manual(runs)

    def cells(case: Measurement) -> list[str]:
        target = ["", ""]
        if case.target_ms:
            target = [figure(case.target_ms), bold(f"{case.ms / case.target_ms:.2f}", case.missed)]
        peers = (f"{peer} {figure(ms)}" for peer, ms in case.peers_ms.items())
        ms = "" if (case.row, case.variant) in shown else "; ".join([figure(case.ms), *peers])
        return [case.row, case.variant, *target, error_of(case), ", ".join(case.engines), ms]

    titles = ["Row", "Case", "Target ms", "Time / target", "Error", "Engine"]
    machines: dict[str, list[Run]] = {}
    for run in runs:
        machines.setdefault(f"{where([run])[:-1]}, {run.libraries}.", []).append(run)
    parts = []
    for machine, own in machines.items():
        cases = [case for run in own for case in run.cases]
        aimed = [case for case in cases if case.target_ms]
        met = f"{sum(not case.missed for case in aimed)} of these {len(aimed)} targets are met."
        parts.append(table([*titles, "ms, if not in Times"], map(cells, cases)))
        parts.append(paragraph(met * bool(aimed), losses(own), machine))
    return "\n".join(parts + [f"{note}\n" for note in omissions(rows, runs, {}) if note])


def memory(rows: list[str], runs: list[Run]) -> str:
    def cells(case: Measurement) -> list[str]:
        sizes = case.peak_bytes.get("cuda", 0), case.peak_rss_growth_bytes
        return [case.variant, figure(case.ms), *(figure(n / 1e6) for n in sizes), error_of(case)]

    titles = ["Shape", "ms", "Peak GPU MB", "Growth of peak host MB", "Error"]
    lines = (cells(case) for run in runs for case in run.cases)
    return f"{table(titles, lines)}\n{paragraph(where(runs), *omissions(rows, runs, {}))}"
