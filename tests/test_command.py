"""The `gpukern` command."""

import subprocess
import sys

import numpy as np
import pytest

import gpukern
from gpukern.__main__ import main


def test_demo_agrees_with_numpy(capsys):
    assert main(["demo"]) == 0
    assert capsys.readouterr().out.count("1,000 of 1,000") == 2


def test_demo_fails_on_a_wrong_answer(monkeypatch):
    monkeypatch.setattr(gpukern, "pdist", lambda *args, **options: np.zeros(2_000_000))
    assert main(["demo"]) == 1


def test_info_as_a_module():
    printed = subprocess.check_output([sys.executable, "-m", "gpukern", "info"], text=True)
    assert gpukern.__version__ in printed


def test_a_command_is_required(capsys):
    with pytest.raises(SystemExit):
        main([])
    assert "demo,info" in capsys.readouterr().err
