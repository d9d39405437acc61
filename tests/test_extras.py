"""Whatever needs an extra that is not installed says which one."""

import subprocess
import sys
import tomllib
from pathlib import Path

import pytest

PROJECT = tomllib.loads((Path(__file__).parent.parent / "pyproject.toml").read_text())["project"]


@pytest.mark.parametrize(
    ("extra", "statement"),
    [
        ("dask", "import gpukern.dask"),
        ("sklearn", "import gpukern.sklearn"),
        ("scipy", "gpukern.linkage([1.0], 'centroid')"),
        ("zarr", "gpukern.genotypes('calls.vcz')"),
    ],
)
def test_a_missing_extra_is_named(extra, statement, tmp_path):
    (tmp_path / "calls.vcz").mkdir()
    (tmp_path / "calls.vcz" / ".zgroup").write_text('{"zarr_format": 2}')
    program = f"import os, sys, gpukern; sys.modules[{extra!r}] = None; os.chdir(sys.argv[1])"
    done = subprocess.run(
        [sys.executable, "-c", f"{program}; {statement}", tmp_path], capture_output=True, text=True
    )
    assert done.stderr.endswith(f"pip install 'gpukern[{extra}]'\n")
    assert extra in PROJECT["optional-dependencies"]
