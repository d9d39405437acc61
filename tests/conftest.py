"""Markers and fixtures that every test file shares.

GPUKERN_REQUIRE_GPU=1   a test that needs a GPU fails without one, instead of being skipped
GPUKERN_TEST_LARGE=1    also run the tests that need many gigabytes
GPUKERN_TEST_DATA=DIR   the folder of real data sets; the tests that read them skip without it
"""

import os
from pathlib import Path

import numpy as np
import pytest
from routes import ISAS, ROUTES

import gpukern
from gpukern import _config, _hooks

# JAX would take three quarters of the GPU, and numba-cuda uses a name that NumPy 2.5 removed.
os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")
vars(np).setdefault("row_stack", np.vstack)

MARKERS = {
    "gpu": "needs a GPU",
    "large": "needs many gigabytes of memory",
    "sanitize": "in the short set that reaches every kernel, to be run under a sanitizer",
}


def pytest_configure(config):
    for name, meaning in MARKERS.items():
        config.addinivalue_line("markers", f"{name}: {meaning}")


def pytest_runtest_setup(item):
    if item.get_closest_marker("large") and os.environ.get("GPUKERN_TEST_LARGE") != "1":
        pytest.skip("set GPUKERN_TEST_LARGE=1 to run")
    if item.get_closest_marker("gpu"):
        from gpukern import cuda

        if not cuda.is_available():
            if os.environ.get("GPUKERN_REQUIRE_GPU") == "1":
                pytest.fail(f"a GPU is required:\n{gpukern.info()}", pytrace=False)
            pytest.skip("no GPU")


def require_isa(name):
    if name is not None and name not in _config.isas():
        pytest.skip(f"the processor lacks {name}")


@pytest.fixture(params=["cpu", pytest.param("cuda", marks=pytest.mark.gpu)])
def device(request):
    return request.param


@pytest.fixture(params=ISAS)
def isa(request):
    """Runs the test with each instruction set forced."""
    require_isa(request.param)
    with _hooks.force(isa=request.param):
        yield request.param


@pytest.fixture(
    params=[
        pytest.param(route, id=name, marks=[pytest.mark.gpu] * (route.device == "cuda"))
        for name, route in ROUTES.items()
    ]
)
def route(request):
    """Each way that a distance call can reach a kernel."""
    require_isa(request.param.isa)
    return request.param


@pytest.fixture(params=["direct", "bytes", "bits", "gram"])
def engine(request):
    """Each engine's name, for `route.forcing`."""
    return request.param


@pytest.fixture(scope="session")
def real_data():
    """`real_data("ecg")` gives the arrays of ecg.npz by name."""

    def load(name):
        folder = os.environ.get("GPUKERN_TEST_DATA")
        if not folder:
            pytest.skip("set GPUKERN_TEST_DATA to run")
        with np.load(Path(folder, name).with_suffix(".npz")) as arrays:
            return dict(arrays)

    return load
