"""Writes benchmark results into the README, the manual, times.md and the scorecards.

A table or chart is rewritten only if the files hold one of its rows, so the figures of the GPU and
of the CPU can be published apart.
"""

import argparse
import json
import re
from collections.abc import Callable, Iterable
from dataclasses import replace
from functools import partial
from pathlib import Path

from benchmarks import chart, tables
from benchmarks.apart import TIMED_APART
from benchmarks.labels import IN_CHART, IN_README, label
from benchmarks.rows import GROUPS, ROWS, SUBJECTS
from benchmarks.tables import Run
from benchmarks.timing import Measurement

# A page asks for results by naming a form and a set of rows: <!-- results: times search -->
MARKED = re.compile(r"(<!-- results: (\w+) ([\w-]+) -->\n).*?(<!-- end of results -->)", re.S)
APART = ["metrics-f64", "cpu-metrics", "beyond-memory"]  # These have tables of their own.
SETS = {
    **{subject: [row for row in GROUPS[subject] if row not in APART] for subject in SUBJECTS},
    **{row: [row] for row in APART},
    "all-gpu": GROUPS["gpu"],
    "all-cpu": GROUPS["cpu"],
}
CPU_HEADLINES = ["cpu-bed", "cpu-king", "cpu-knn", "cpu-l1-f32", "cpu-l2-f32"]
CHART = "docs/speedups.svg"
LEAST_LOSS_MS = 0.5  # A call that loses less than this to a peer is not charted for that.


def hardware_of(row: str, facts: dict[str, str]) -> tuple[str, str]:
    """What a row ran on, in full and as the heading of a column."""
    if row not in GROUPS["cpu"]:
        card = facts["cuda:0"].partition(",")[0]
        return card, card
    processor, sets = facts.get("processor", facts["CPU"].partition(",")[0]), facts["kernels"]
    heading = "AVX-512" if "avx512" in sets else "AVX2" if "avx2" in sets else sets
    return f"{processor} ({sets})", heading


def load(paths: Iterable[Path]) -> list[Run]:
    """In the rows' order. A later run of a row replaces an earlier one on the same hardware."""
    runs = {}
    for path in paths:
        file = json.loads(path.read_text())
        if file.get("small"):
            raise SystemExit(f"{path} comes from --small, whose times mean nothing")
        facts = dict(re.findall(r"^(\S+) +(.*)", file["machine"], re.M))
        version, _, build = facts["gpukern"].partition(", ")
        libraries = [build.partition(" for ")[0], f"Python {facts['Python']}", facts.get("peers")]
        cases = [Measurement(**result) for result in file["results"]]
        for row in {case.row for case in cases} | set(file["failed"]):
            hardware, heading = hardware_of(row, facts)
            runs[row, hardware] = Run(
                row=row,
                cases=[case for case in cases if case.row == row],
                failed=row in file["failed"],
                hardware=hardware,
                heading=heading,
                version=version,
                libraries=", ".join(filter(None, libraries)),
            )
    return sorted(runs.values(), key=lambda run: list(ROWS).index(run.row))


def sound(runs: list[Run]) -> list[Run]:
    return [run for run in runs if not run.failed and all(case.correct for case in run.cases)]


def against_the_best(run: Run) -> Measurement:
    """The row's least favourable case, counting a peer that was timed apart."""
    if run.row in TIMED_APART:
        (peer, ms), first = TIMED_APART[run.row], run.cases[0]
        run = run._replace(cases=[*run.cases, replace(first, peers_ms={f"{peer}*": ms})])
    return tables.least_favourable(run)


def charted(root: Path, rows: list[str], runs: list[Run]) -> str:
    """Draws the rows of IN_CHART, and any other with a loss that a user would notice."""
    worst = [case for case in map(against_the_best, sound(runs)) if case.peer]
    chosen = [case for row in IN_CHART for case in worst if case.row == row]
    others = [case for case in worst if case.row not in IN_CHART]
    chosen += [case for case in others if case.ms * (1 - case.ratio) > LEAST_LOSS_MS]
    chart.draw([(label(IN_CHART, case).replace("`", ""), case) for case in chosen], root / CHART)
    notes = tables.paragraph(tables.where(runs), "A peer with * was timed in a separate run.")
    return f"![Speed-ups on a GPU over the fastest peer known]({CHART})\n\n{notes}"


def headlines(rows: list[str], runs: list[Run]) -> str:
    """The rows of CPU_HEADLINES, and the worst loss of all."""
    chosen = [run for row in CPU_HEADLINES for run in sound(runs) if run.row == row]
    worst = min(tables.raced(runs), key=lambda case: case.ratio, default=None)
    if worst and worst.ratio < 1 and worst.row not in CPU_HEADLINES:
        for run in (run for run in runs if run.row == worst.row):
            chosen.append(run._replace(cases=[c for c in run.cases if c.variant == worst.variant]))
    notes = tables.paragraph(tables.where(runs), tables.losses(runs), tables.untimed_peers(runs))
    return f"{tables.comparison(chosen, IN_README)}\n{notes}"


def publish(paths: Iterable[Path], root: Path) -> None:
    runs = load(paths)
    forms: dict[str, Callable[[list[str], list[Run]], str]] = {
        "times": tables.times,
        "scorecard": tables.scorecard,
        "memory": tables.memory,
        "apart": tables.apart,
        "headlines": headlines,
        "chart": partial(charted, root),
    }

    def rewrite(marked: re.Match[str]) -> str:
        opening, form, name, closing = marked.groups()
        own = [run for run in runs if run.row in SETS[name]]
        if not own:
            return marked[0]
        absent = ", ".join(row for row in SETS[name] if all(run.row != row for run in own))
        print(f"Rewriting {form} {name}" + f", without {absent}" * bool(absent))
        return f"{opening}\n{forms[form](SETS[name], own)}\n{closing}"

    pages = [root / "README.md", *root.glob("docs/*.md"), *root.glob("benchmarks/*.md")]
    for page, text in {page: MARKED.sub(rewrite, page.read_text()) for page in pages}.items():
        page.write_text(text)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(prog="python -m benchmarks.report", description=__doc__)
    parser.add_argument("files", nargs="+", type=Path, help="from --json; later rows win")
    publish(parser.parse_args().files, Path(__file__).parent.parent)
