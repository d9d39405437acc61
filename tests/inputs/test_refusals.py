"""Errors that name their cause and a cure that works, and codes for missing values."""

import sys
from pathlib import Path
from types import SimpleNamespace
from unittest.mock import Mock

import numpy as np
import pytest
from distance_inputs import seeded, with_gaps
from distance_reference import check_matrix
from numpy.testing import assert_array_equal
from scipy import sparse

import gpukern


class Reader:
    shape = (3, 2)


TAKING_ARRAYS = [gpukern.pdist, gpukern.sum, gpukern.squareform, lambda X: gpukern.pdist(X, np.dot)]


@pytest.mark.parametrize("given", ["calls.npy", Path("calls.npy"), Reader()], ids=type)
def test_what_is_no_array_is_named_by_its_type(given):
    for function in TAKING_ARRAYS:
        with pytest.raises(ValueError, match=f"not {type(given).__name__}"):
            function(given)


def test_a_path_is_sent_to_genotypes(tmp_path):
    for path in ("cohort.bed", tmp_path / "cohort.bed"):
        with pytest.raises(ValueError, match=r"gpukern\.genotypes opens"):
            gpukern.pdist(path)


def test_a_file_of_arrays_is_named_by_its_type(tmp_path):
    np.savez(tmp_path / "calls.npz", X=np.eye(2))
    with np.load(tmp_path / "calls.npz") as file, pytest.raises(ValueError, match="not NpzFile"):
        gpukern.pdist(file)


@pytest.mark.parametrize("kind", [sparse.csr_matrix, sparse.csc_array, sparse.coo_array])
def test_a_sparse_matrix_is_never_made_dense_as_a_whole(kind):
    for function in TAKING_ARRAYS[1:]:
        with pytest.raises(ValueError, match=r"named metric.* 80,000,000,000 bytes"):
            function(kind((100_000, 100_000)))


def test_a_template_is_sent_to_a_recipe_that_works():
    signal, template = np.arange(9.0) % 4, np.array([1.0, 2.0, 3.0])
    with pytest.raises(ValueError, match="template") as refusal:
        gpukern.window_sqdiff(signal, template, 3)
    recipe = str(refusal.value).partition(" use ")[2]
    result = eval(recipe, {"gpukern": gpukern, "numpy": np, "signal": signal, "template": template})
    assert_array_equal(
        result.ravel(), [((signal[i : i + 3] - template) ** 2).sum() for i in range(7)]
    )


@pytest.mark.parametrize(
    ("gapped", "code", "other", "low"),
    [
        (np.float32, np.nan, np.int8, 0),
        (np.float64, np.nan, np.int64, 0),
        (np.float64, 0.5, np.uint8, 0),
        (np.int16, 256, np.bool_, 0),
        (np.int16, 255, np.int8, -1),  # The same byte as -1,
        (np.int16, -1, np.uint8, 253),  # and as 255.
    ],
)
def test_a_code_that_only_one_input_can_hold(route, engine, gapped, code, other, low):
    rng, route = seeded(), route.forcing(engine)
    X = with_gaps(rng, (rng.integers(0, 2, (40, 200)) + low).astype(gapped), code, 0.2)
    queries = rng.integers(low, low + 3, (9, 200)).astype(other)
    options = {"missing": code}
    for A, B in [(queries, X), (X, np.asfortranarray(queries))]:
        result = route.cdist(A, B, "cityblock", **options)
        check_matrix(result, A.astype(float), B.astype(float), "cityblock", options)


@pytest.mark.parametrize("on_gpu", [False, True])
@pytest.mark.parametrize("offset", [0, 64])
def test_a_tensor_without_storage(monkeypatch, on_gpu, offset):
    class DTensor(Mock):
        requires_grad, is_nested, is_cuda, layout = False, False, on_gpu, "strided"
        __dlpack__ = None

    monkeypatch.setitem(sys.modules, "torch", SimpleNamespace(Tensor=DTensor, strided="strided"))
    facts = {"data_ptr": 4 * offset, "storage_offset": offset, "element_size": 4, "numel": 6}
    tensor = DTensor(list(facts), **{name: Mock(return_value=x) for name, x in facts.items()})
    for function in (gpukern.pdist, gpukern.sum, gpukern.to_device):
        with pytest.raises(TypeError, match="DTensor has no storage"):
            function(tensor)
