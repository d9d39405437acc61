"""The ways that a distance call can reach a kernel, behind one NumPy-in, NumPy-out interface."""

from dataclasses import dataclass, field, replace

import numpy as np
import pytest

import gpukern
from gpukern import _config, _hooks, _native, cuda


@dataclass(frozen=True)
class Route:
    device: str
    isa: str | None = None
    staged: bool = False  # The CPU copies blocks in and out, as a GPU must.
    resident: bool = False  # Inputs and `out` are device arrays.
    indexed: bool = False  # Searches go through an Index.
    engine: str | None = None
    engines: set = field(default_factory=set, repr=False)  # Those that the latest call used.
    loops: set = field(default_factory=set, repr=False)

    def forcing(self, engine):
        return replace(self, engine=engine, engines=set(), loops=set())

    def pdist(self, X, metric="euclidean", **options):
        return self._call(gpukern.pdist, X, metric, **options)

    def cdist(self, XA, XB, metric="euclidean", **options):
        return self._call(gpukern.cdist, XA, XB, metric, **options)

    def kneighbors(self, X, k, metric="euclidean", *, queries=None, **options):
        return self._search("kneighbors", X, k, metric, queries, options)

    def radius_neighbors(self, X, radius, metric="euclidean", *, queries=None, **options):
        return self._search("radius_neighbors", X, radius, metric, queries, options)

    def _search(self, name, X, reach, metric, queries, options):
        def by_index(X, reach, metric, queries, groups=None, **options):
            search = getattr(gpukern.Index(X, metric, **options), name)
            return search(reach, queries=queries, groups=groups)

        search = by_index if self.indexed else getattr(gpukern, name)
        return self._call(search, X, reach, metric, queries=self._put(queries), **options)

    def distance_sums(self, X, groups, metric="euclidean", *, queries=None, **options):
        queries = self._put(queries)
        return self._call(gpukern.distance_sums, X, groups, metric, queries=queries, **options)

    def _call(self, function, *args, out=None, **options):
        if out is not None:
            options["out"] = self._put(out)
        elif self.resident:
            options.setdefault("dtype", np.float64)  # As host input gives.
        with _hooks.force(engine=self.engine, isa=self.isa, staged=self.staged) as trace:
            results = function(*map(self._put, args), device=self.device, **options)
        self.engines.clear()
        self.engines.update(trace.engines)
        self.loops.clear()
        self.loops.update(trace.loops)
        assert {name.partition(":")[0] for name in trace.devices} <= {self.device}

        results = results if isinstance(results, tuple) else (results,)
        assert out is None or results[0] is options["out"]
        if self.resident:
            results = tuple(np.asarray(result) for result in results)
            if out is not None:
                out[...] = results[0]
        return results if len(results) > 1 else results[0]

    def _put(self, array):
        """Uploads a plain array if the route asks for it; a strided one stays strided."""
        if not self.resident or type(array) is not np.ndarray:
            return array
        native = np.float64 if array.dtype == np.longdouble else array.dtype.newbyteorder("=")
        array = array.astype(native, copy=False)
        if array.flags.forc:
            return gpukern.to_device(array, device=self.device)
        spread = np.repeat(array[::-1], 2, axis=-1)
        return gpukern.to_device(spread, device=self.device)[::-1, ::2]


ISAS = ["portable", "avx2", "avx512"]
ROUTES = {
    **{isa: Route("cpu", isa=isa) for isa in ISAS},
    "staged": Route("cpu", staged=True),
    "cuda-host": Route("cuda"),
    "cuda-resident": Route("cuda", resident=True),
}
INDEXED = {"indexed": Route("cpu", indexed=True), "cuda-indexed": Route("cuda", indexed=True)}


def resident_route(place, kind=Route):
    """For device arrays on "cuda", or on the CPU with the instruction set of that name."""
    if place != "cuda" and place not in _config.isas():
        pytest.skip(f"the processor lacks {place}")
    return kind("cuda", resident=True) if place == "cuda" else kind("cpu", place, resident=True)


def has_gram(device, dtype):
    """On a GPU, float64 takes a data-centre card, running code for sm_80 or later."""
    if device == "cpu" or dtype == np.float32:
        return True
    card = cuda.get_current_device().compute_capability
    return card in [(8, 0), (9, 0), (10, 0)] and _native.CUDA_ARCHS != "75-ptx"
