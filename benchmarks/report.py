"""Writes benchmark results into the manual's tables and the README's chart."""

import argparse
import json
import re
from collections.abc import Callable, Iterable
from functools import partial
from pathlib import Path
from typing import NamedTuple

from benchmarks.rows import EXTRAS, ROWS
from benchmarks.timing import Measurement

MARKED = re.compile(r"(<!-- results: (\w+) -->\n).*?(<!-- end of results -->)", re.S)
METRICS = ["metrics", "cpu-metrics"]
CPU = [name for name in ROWS if name.startswith("cpu-") and name not in METRICS]
GPU = [name for name in ROWS if name not in CPU + METRICS + EXTRAS]
HEADLINES = {
    "notebook": "2,000 x 2,000 float32 of 0..3",
    "geno-l1": "8,192 x 131,072 int8 genotypes",
    "geno-tall-host": "1,000 x 4,000,000 genotypes, NumPy in and out",
    "cpu-notebook": "2,000 x 2,000 float32 of 0..3",
}
CHARTED = {
    "notebook": "{metric}, values 0..3",
    "notebook-host": "{metric}, values 0..3, from NumPy",
    "l1-f32": "cityblock, float32",
    "l1-f64": "cityblock, float64",
    "l2-f32": "sqeuclidean, float32",
    "l2-f64": "sqeuclidean, float64",
    "knn": "nearest neighbours",
    "window": "windows",
    "sum": "sum",
    "cpu-notebook": "{metric}, values 0..3",
    "cpu-l1-f32": "cityblock, float32",
    "cpu-l1-f64": "cityblock, float64",
}


class Row(NamedTuple):
    name: str
    cases: list[Measurement]
    failed: bool
    hardware: str
    software: str


def load(paths: Iterable[Path]) -> dict[str, Row]:
    rows = {}
    for path in paths:
        run = json.loads(path.read_text())
        if run.get("small"):
            raise SystemExit(f"{path} comes from --small, whose times mean nothing")
        facts = dict(re.findall(r"^(\S+) +(.*)", run["machine"], re.M))
        software = f"gpukern {facts['gpukern'].partition(' for ')[0]}, Python {facts['Python']}"
        software += f", {facts['peers']}" if facts.get("peers") else ""
        cases = [Measurement(**result) for result in run["results"]]
        for name in {case.row for case in cases} | set(run["failed"]):
            architecture, isa, _ = facts["CPU"].split(", ")
            hardware = f"{facts.get('processor', architecture)} ({isa})"
            if not name.startswith("cpu-"):
                hardware = facts["cuda:0"].partition(",")[0]
            own = [case for case in cases if case.row == name]
            rows[name] = Row(name, own, name in run["failed"], hardware, software)
    return rows


def figure(value: float) -> str:
    """To three significant digits."""
    rounded = float(f"{value:.3g}")
    return f"{rounded:,.0f}" if rounded >= 100 else f"{rounded:g}"


def error_of(case: Measurement) -> str:
    text = f"{case.error:.0e}" if case.error else "0"
    return text if case.correct else f"**{text}, wrong**"


def table(headings: str, lines: Iterable[Iterable[str]]) -> str:
    rule = ["---"] * len(headings.split(", "))
    return "".join(f"| {' | '.join(cells)} |\n" for cells in [headings.split(", "), rule, *lines])


def timing_cells(case: Measurement) -> list[str]:
    target = figure(case.target_ms) if case.target_ms else ""
    peer = ["", "", ""]
    if case.peer:
        ratio, lost = f"{figure(case.ratio)}x", case.ratio < 1 and case.row != "sweep"
        peer = [case.peer, figure(case.peers_ms[case.peer]), f"**{ratio}**" if lost else ratio]
    cells = [case.row, case.variant, figure(case.ms), f"**{target}**" if case.missed else target]
    return [*cells, *peer, error_of(case), ", ".join(case.engines)]


def timing_table(cases: list[Measurement]) -> str:
    headings = "Row, Case, ms, Target, Peer, Peer's ms, Speed-up, Error, Engine"
    aimed, missed = sum(bool(case.target_ms) for case in cases), sum(case.missed for case in cases)
    score = f"\n{aimed - missed} of these {aimed} targets are met.\n" if aimed else ""
    return table(headings, map(timing_cells, cases)) + score


def memory_table(cases: list[Measurement]) -> str:
    def cells(case: Measurement) -> list[str]:
        sizes = case.peak_bytes.get("cuda", 0), case.peak_rss_growth_bytes
        return [case.variant, figure(case.ms), *(figure(n / 1e6) for n in sizes), error_of(case)]

    return table("Shape, ms, Peak GPU MB, Growth of peak host MB, Error", map(cells, cases))


def section(
    names: list[str], tabulate: Callable[[list[Measurement]], str], rows: dict[str, Row]
) -> str:
    """A table for each machine, and the names of the rows that have no figures."""
    machines: dict[str, list[Measurement]] = {}
    for row in (rows[name] for name in names if name in rows and rows[name].cases):
        machines.setdefault(f"{row.hardware}; {row.software}", []).extend(row.cases)
    parts = [f"On {machine}.\n\n{tabulate(cases)}" for machine, cases in machines.items()]
    if failed := [name for name in names if name in rows and rows[name].failed]:
        parts.append(f"**Failed:** {', '.join(failed)}.\n")
    if absent := [name for name in names if name not in rows]:
        parts.append(f"Not measured: {', '.join(absent)}.\n")
    return "\n".join(parts)


def showable(names: Iterable[str], rows: dict[str, Row]) -> list[tuple[Row, list[Measurement]]]:
    """The rows that ran and were right, each with the cases that a user's call would be."""
    chosen = [rows[name] for name in names if name in rows and not rows[name].failed]
    return [
        (row, [case for case in row.cases if not case.variant.endswith("forced")])
        for row in chosen
        if all(case.correct for case in row.cases)
    ]


def where(row: Row) -> str:
    return row.hardware + ", two threads" * row.name.startswith("cpu-")


def headline(rows: dict[str, Row]) -> str:
    lines = []
    for row, cases in showable(HEADLINES, rows):
        cityblock = [case for case in cases if case.variant.startswith("cityblock")]
        case = max(cityblock, key=lambda case: case.ms)
        peer = f"{case.peer}, {figure(case.peers_ms[case.peer])} ms" if case.peer else ""
        lines.append([HEADLINES[row.name], where(row), f"{figure(case.ms)} ms", peer])
    return table("Cityblock `pdist` of, On, Time, Peer", lines)


def draw(rows: dict[str, Row], path: Path) -> None:
    """A bar for each charted row's least favourable case."""
    import matplotlib
    from matplotlib.figure import Figure

    bars = [
        (row, min(cases, key=lambda case: case.ratio))
        for row, cases in showable(CHARTED, rows)
        if all(case.peer for case in cases)
    ]
    if not bars:
        return
    chart = Figure(figsize=(8.4, 1.2 + 0.22 * len(bars)), layout="constrained")
    axes = chart.subplots()
    colours: dict[str, str] = {}
    for y, (row, case) in enumerate(bars):
        label = None if where(row) in colours else where(row)
        colour = colours.setdefault(where(row), f"C{len(colours)}")
        axes.barh(y, case.ratio - 1, left=1, height=0.7, color=colour, label=label)
        text = f"{case.ratio:.{int(case.ratio < 10)}f}x {case.peer}"
        axes.text(1.04 * max(case.ratio, 1), y, text, va="center", size=9)
    ratios = [case.ratio for _, case in bars]
    ticks = [tick for tick in (1, 2, 5, 10, 20, 50, 100, 200, 500) if tick < 3 * max(ratios)]
    axes.set_xscale("log")
    axes.set_xlim(0.95 * min(1, *ratios), 3 * max(1, *ratios))
    axes.set_xticks(ticks, [f"{tick}x" for tick in ticks])
    labels = [CHARTED[row.name].format(metric=case.variant.split(",")[0]) for row, case in bars]
    axes.set_yticks(range(len(bars)), labels)
    axes.set_xlabel("Speed-up over the fastest peer, in each workload's worst case")
    axes.minorticks_off()
    axes.invert_yaxis()
    axes.spines[["top", "right"]].set_visible(False)
    chart.legend(loc="outside upper center", ncols=2, frameon=False)
    with matplotlib.rc_context({"svg.fonttype": "none", "svg.hashsalt": "gpukern"}):
        chart.savefig(path, metadata={"Date": None, "Creator": None})


SECTIONS: dict[str, Callable[[dict[str, Row]], str]] = {
    "gpu": partial(section, GPU, timing_table),
    "cpu": partial(section, CPU, timing_table),
    "metrics": partial(section, METRICS, timing_table),
    "sweep": partial(section, ["sweep"], timing_table),
    "memory": partial(section, ["beyond-memory"], memory_table),
    "headline": headline,
}


def publish(paths: Iterable[Path], root: Path) -> None:
    rows = load(paths)
    for page in [root / "README.md", *root.glob("docs/*.md")]:
        text = MARKED.sub(lambda at: f"{at[1]}\n{SECTIONS[at[2]](rows)}\n{at[3]}", page.read_text())
        page.write_text(text)
    draw(rows, root / "docs/speedups.svg")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(prog="python -m benchmarks.report", description=__doc__)
    parser.add_argument("files", nargs="+", type=Path, help="from --json; later rows win")
    publish(parser.parse_args().files, Path(__file__).parent.parent)
