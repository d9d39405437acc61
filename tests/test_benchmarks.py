"""Every benchmark runs at a small size, and its check can tell a wrong answer."""

import json
import sys

import numpy as np
import pytest

from benchmarks import __main__ as command
from benchmarks.rows import ROWS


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
