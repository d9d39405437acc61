"""The README's bar chart."""

from pathlib import Path

from benchmarks.tables import figure
from benchmarks.timing import Measurement

TICKS = (0.01, 0.02, 0.05, 0.1, 0.2, 0.5, 1, 2, 5, 10, 20, 50, 100, 200, 500)


def draw(bars: list[tuple[str, Measurement]], path: Path) -> None:
    """Each case's speed-up beside its label. A loss points left, and is red."""
    import matplotlib
    from matplotlib.figure import Figure

    chart = Figure(figsize=(9, 0.6 + 0.2 * len(bars)), layout="constrained")
    axes = chart.subplots()
    for y, (_, case) in enumerate(bars):
        bar, ink = ("C0", "black") if case.ratio >= 1 else ("C3", "C3")
        axes.barh(y, case.ratio - 1, left=1, height=0.7, color=bar)
        text = f"{figure(case.ms)} ms, {figure(case.ratio)}x {case.peer}"
        axes.text(1.05 * max(case.ratio, 1), y, text, va="center", size=9, color=ink)
    ratios = [1, *(case.ratio for _, case in bars)]
    left, right = 0.9 * min(ratios), 12 * max(ratios)  # With room for the longest bar's text.
    ticks = [tick for tick in TICKS if left <= tick <= 1.2 * max(ratios)]
    axes.axvline(1, color="black", linewidth=0.8)
    axes.set_xscale("log")
    axes.set_xlim(left, right)
    axes.set_ylim(len(bars) - 0.3, -0.6)
    axes.set_xticks(ticks, [f"{tick}x" for tick in ticks], size=9)
    axes.set_yticks(range(len(bars)), [label for label, _ in bars], size=9)
    axes.set_xlabel(
        "gpukern's time, and its speed-up over the fastest peer known. Losses are red", size=9
    )
    axes.minorticks_off()
    axes.tick_params(left=False)
    axes.spines[["top", "right", "left"]].set_visible(False)
    with matplotlib.rc_context({"svg.fonttype": "none", "svg.hashsalt": "gpukern"}):
        chart.savefig(path, metadata={"Date": None, "Creator": None})
