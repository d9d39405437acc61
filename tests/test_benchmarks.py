"""Every benchmark runs at a small size, and its check can tell a wrong answer."""

import json
import sys
from dataclasses import asdict

import numpy as np
import pytest

from benchmarks import __main__ as command
from benchmarks import report
from benchmarks.rows import ROWS
from benchmarks.timing import Measurement


def test_every_row_runs_and_is_right(tmp_path, monkeypatch):
    path = tmp_path / "results.json"
    monkeypatch.setattr(
        sys, "argv", ["benchmarks", *ROWS, "--small", "--no-peers", f"--json={path}"]
    )
    assert command.main() == 0
    assert {result["row"] for result in json.loads(path.read_text())["results"]} == set(ROWS)


@pytest.mark.parametrize("name", ROWS)
def test_a_wrong_answer_is_noticed(name):
    case = next(ROWS[name](command.small))
    result = case.run()
    if isinstance(result, tuple):
        wrong = (np.asarray(result[0]) + 1, result[1])
    else:
        wrong = np.asarray(result) + 1
    assert case.error(wrong) > case.tolerance


def results_file(path, times, error=0.0, **fields):
    """Each row has a target of 10 ms, and a peer that takes 20."""
    results = [
        Measurement(row, "cityblock", ms, 10, {"scipy": 20}, error, 0, ["bits"], [], {}, 0, [])
        for row, ms in times.items()
    ]
    run = {"machine": command.machine(), "results": list(map(asdict, results)), "failed": []}
    path.write_text(json.dumps(run | fields))
    return path


def test_the_report_hides_no_loss(tmp_path):
    pytest.importorskip("matplotlib")
    (tmp_path / "docs").mkdir()
    page = tmp_path / "README.md"
    page.write_text("before\n<!-- results: cpu -->\nstale\n<!-- end of results -->\nafter\n")
    files = [
        results_file(tmp_path / "1", {"cpu-l1-f32": 1, "cpu-l1-f64": 5}, failed=["cpu-sum"]),
        results_file(tmp_path / "2", {"cpu-l1-f32": 40}),
        results_file(tmp_path / "3", {"cpu-notebook": 2}, error=0.5),
    ]
    report.publish(files, tmp_path)
    text, chart = page.read_text(), (tmp_path / "docs/speedups.svg").read_text()
    assert "| cpu-l1-f32 | cityblock | 40 | **10** | scipy | 20 | **0.5x** | 0 | bits |" in text
    assert "| cpu-l1-f64 | cityblock | 5 | 10 | scipy | 20 | 4x | 0 | bits |" in text
    for part in ["before", "wrong**", "**Failed:** cpu-sum", "Not measured: cpu-window", "after"]:
        assert part in text
    assert "stale" not in text
    assert "0.5x scipy" in chart
    assert "10x scipy" not in chart


def test_the_report_refuses_a_small_run(tmp_path):
    with pytest.raises(SystemExit, match="--small"):
        report.load([results_file(tmp_path / "small", {}, small=True)])
