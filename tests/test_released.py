"""A program written against release 0.1.0 still finds its names, arguments, defaults and commands.

The tables are that release's and never change. Anything may be added that leaves its calls valid.
"""

import inspect
from importlib import import_module
from inspect import Parameter

import numpy as np
import pytest

import gpukern
from gpukern import cuda, kernels
from gpukern.__main__ import main

DISTANCE = "columns=False, dtype=None, missing=None, rescale=True, device=None"
EAGER = f"{DISTANCE}, progress=None, stream=None"
WHERE = "device=None, stream=None"

# By owner: each callable with its parameters, and each other attribute with None.
RELEASED = {
    "gpukern": {
        "pdist": "X, metric='euclidean', *, out=None, square=False, return_counts=False, "
        f"{EAGER}, **keywords",
        "cdist": "XA, XB, metric='euclidean', *, out=None, return_counts=False, "
        f"{EAGER}, **keywords",
        "kneighbors": f"X, k, metric='euclidean', *, queries=None, {EAGER}, **keywords",
        "squareform": "X, force='no', checks=True",
        "window_sqdiff": f"a, b, window, *, axis=-1, out=None, dtype=None, {WHERE}",
        "row_switch": f"mask, if_true, if_false, *, out=None, {WHERE}",
        "sum": f"x, axis=None, *, out=None, dtype=None, keepdims=False, {WHERE}",
        "sum_of_squares": f"x, axis=None, *, out=None, dtype=None, keepdims=False, {WHERE}",
        "to_device": f"array, *, {WHERE}",
        "DeviceArray": f"shape, dtype=np.float64, *, order='C', {WHERE}",
        "config": "*, device=..., threads=..., memory_limit=...",
        "info": "",
        **dict.fromkeys(["CudaError", "FallbackWarning"]),
    },
    "gpukern.cuda": {
        "to_device": "obj, stream=0, copy=True, to=None",
        "device_array": "shape, dtype=np.float64, strides=None, order='C', stream=0",
        "device_array_like": "ary, stream=0",
        "pinned_array": "shape, dtype=np.float64, strides=None, order='C'",
        "pinned_array_like": "ary",
        "as_cuda_array": "obj, sync=True",
        "external_stream": "ptr",
        "event": "timing=True",
        "event_elapsed_time": "evtstart, evtend",
        "select_device": "device_id",
        "gpus": None,
        **dict.fromkeys(["stream", "default_stream", "synchronize", "current_context"], ""),
        **dict.fromkeys(["get_current_device", "is_available", "detect"], ""),
        **dict.fromkeys(["jit", "reduce"], "*args, **kwargs"),
    },
    "gpukern.kernels": {
        "sumreduce": "a, size=None, res=None, init=0, stream=0",
        **dict.fromkeys(["pdist_cityblock_rowm_nb", "pdist_cityblock_colm_nb"], "x"),
        **dict.fromkeys(["pdist_sqeuclid_rowm_nb", "pdist_sqeuclid_colm_nb"], "x"),
        **dict.fromkeys(["pdist_cityblock_cuda", "pdist_sqeuclid_cuda"]),
        **dict.fromkeys(["window_sigdiffsqr", "sumsqr"]),
    },
    "gpukern.dask": {
        "pdist": "X, metric='euclidean', *, square=False, return_counts=False, "
        f"{DISTANCE}, **keywords",
        "cdist": f"XA, XB, metric='euclidean', *, return_counts=False, {DISTANCE}, **keywords",
    },
    "array": {
        "copy_to_host": "ary=None, stream=0",
        "copy_to_device": "ary, stream=0",
        "reshape": "*shape, order='C'",
        "ravel": "order='C'",
        "__array__": "dtype=None, copy=None",
        "__dlpack__": "*, stream=None, max_version=None, dl_device=None, copy=None",
        **dict.fromkeys(["is_c_contiguous", "is_f_contiguous", "__dlpack_device__"], ""),
        **dict.fromkeys(["shape", "strides", "dtype", "ndim", "size", "nbytes", "device", "T"]),
        **dict.fromkeys(["__getitem__", "__setitem__", "__len__", "__cuda_array_interface__"]),
    },
    "config": dict.fromkeys(["device", "threads", "memory_limit", "__enter__", "__exit__"]),
    "stream": {
        **dict.fromkeys(["synchronize", "auto_synchronize", "__int__", "__cuda_stream__"], ""),
        "handle": None,
    },
    "event": {
        **dict.fromkeys(["record", "wait"], "stream=0"),
        **dict.fromkeys(["synchronize", "query"], ""),
        "elapsed_time": "evtend",
    },
    "device": dict.fromkeys(["id", "name", "compute_capability", "__enter__", "__exit__"]),
    "gpus": dict.fromkeys(["current", "__getitem__", "__len__", "__iter__"]),
    "context": {"get_memory_info": "", "synchronize": "", "device": None},
    "memory info": dict.fromkeys(["free", "total"]),
    "kernel": {"forall": "ntasks, tpb=0, stream=0, sharedmem=0", "inspect_types": "file=None"},
}
# The owners that are not modules.
INSTANCES = {
    "array": lambda: gpukern.to_device([1.0]),
    "config": gpukern.config,
    "stream": cuda.stream,
    "event": cuda.event,
    "device": cuda.get_current_device,
    "gpus": lambda: cuda.gpus,
    "context": cuda.current_context,
    "memory info": lambda: cuda.current_context().get_memory_info(),
    "kernel": lambda: kernels.sumsqr,
}
LAUNCHES = {
    "pdist_cityblock_cuda": "x, out",
    "pdist_sqeuclid_cuda": "x, out",
    "window_sigdiffsqr": "a, b, result, window_size",
    "sumsqr": "a",
}
# Each metric's aliases, and its keywords with a value that each takes for two features.
WEIGHTS = {"w": [1, 2]}
METRICS = {
    "euclidean euclid eu e": WEIGHTS,
    "sqeuclidean sqeuclid sqe": WEIGHTS,
    "cityblock cblock cb c": WEIGHTS,
    "chebyshev chebychev cheby cheb ch": WEIGHTS,
    "minkowski mi m pnorm": {"p": 3, **WEIGHTS},
    "hamming matching hamm ha h": WEIGHTS,
    "jaccard jacc ja j": WEIGHTS,
    "cosine cos": WEIGHTS,
    "correlation co": WEIGHTS,
    "seuclidean se s": {"V": [1, 2]},
    "mahalanobis mahal mah": {"VI": np.eye(2)},
    "jensenshannon js": {},
    **dict.fromkeys(["braycurtis", "canberra", "dice", "rogerstanimoto"], WEIGHTS),
    **dict.fromkeys(["russellrao", "sokalsneath", "yule"], WEIGHTS),
}

VARIADIC = (Parameter.VAR_POSITIONAL, Parameter.VAR_KEYWORD)


def function_of(parameters):
    return eval(f"lambda {parameters}: None", {"np": np})


def breaks(released, function):
    """How a call that the `released` parameters allowed could fail or change with `function`."""
    before, after = (inspect.signature(f).parameters for f in (function_of(released), function))
    problems = []
    for place, (name, old) in enumerate(before.items()):
        new = after.get(name)
        if old.kind in VARIADIC:
            places = [at for at, it in enumerate(after.values()) if it.kind == old.kind]
            if not places or (old.kind == Parameter.VAR_POSITIONAL and places != [place]):
                problems.append(f"{old} is gone or has moved")
        elif new is None or new.kind not in (old.kind, Parameter.POSITIONAL_OR_KEYWORD):
            problems.append(f"{name} cannot be passed as it was")
        elif old.kind != Parameter.KEYWORD_ONLY and list(after).index(name) != place:
            problems.append(f"{name} has moved")
        elif old.default is not Parameter.empty and repr(new.default) != repr(old.default):
            problems.append(f"{name} has another default")
    added = [it for name, it in after.items() if name not in before and it.kind not in VARIADIC]
    return problems + [f"{it.name} is required" for it in added if it.default is Parameter.empty]


@pytest.mark.parametrize("owner", RELEASED)
def test_names_and_signatures(owner):
    if owner == "gpukern.dask":
        pytest.importorskip("dask.array")
    it = INSTANCES[owner]() if owner in INSTANCES else import_module(owner)
    for name, parameters in RELEASED[owner].items():
        assert name in (dir(it) if owner in INSTANCES else it.__all__)
        if parameters is not None:
            assert not breaks(parameters, getattr(it, name)), f"{owner}: {name}"
        elif owner not in INSTANCES:
            assert hasattr(it, name)


@pytest.mark.parametrize("name", LAUNCHES)
def test_launches(name):
    kernel = getattr(kernels, name)
    assert not breaks(LAUNCHES[name], kernel[1, 1])
    assert not breaks(LAUNCHES[name], kernel.forall(1))


@pytest.mark.parametrize("names", METRICS)
def test_metrics_and_their_keywords(names):
    X, (name, *aliases) = [[1, 0], [2, 5], [0, 3]], names.split()
    expected = gpukern.pdist(X, name, **METRICS[names])
    for alias in (*aliases, name.upper(), f"test_{name}"):
        np.testing.assert_array_equal(gpukern.pdist(X, alias, **METRICS[names]), expected)


def test_base_classes_and_version():
    assert issubclass(gpukern.CudaError, RuntimeError)
    assert issubclass(gpukern.FallbackWarning, RuntimeWarning)
    assert isinstance(gpukern.info(), dict)
    assert isinstance(gpukern.__version__, str)


@pytest.mark.parametrize("words", ["--version", "--help", "-h", "demo --help", "info --help"])
def test_commands(words, capsys):
    with pytest.raises(SystemExit) as stop:
        main(words.split())
    assert stop.value.code == 0
    assert (gpukern.__version__ if words == "--version" else "usage") in capsys.readouterr().out


@pytest.mark.parametrize(
    ("parameters", "allowed"),
    [
        ("a, b=1, *, c=None, **more", True),
        ("a=0, b=1, new=2, *, other=3, c=None, **keywords", True),
        ("a, b=1, c=None, **more", True),
        ("renamed, b=1, *, c=None, **more", False),
        ("a, /, b=1, *, c=None, **more", False),
        ("a, new=2, b=1, *, c=None, **more", False),
        ("a, *, b=1, c=None, **more", False),
        ("a, b=True, *, c=None, **more", False),
        ("a, b, *, c=None, **more", False),
        ("a, b=1, **more", False),
        ("a, b=1, *, c=None", False),
        ("a, b=1, *, c=None, new, **more", False),
    ],
)
def test_only_additions_are_allowed(parameters, allowed):
    assert (not breaks("a, b=1, *, c=None, **more", function_of(parameters))) == allowed
