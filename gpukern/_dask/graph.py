"""What the graphs of distances and of neighbours share."""

# mypy: allow-untyped-calls
import itertools
from collections.abc import Callable
from typing import Any

import dask.array as da
import numpy as np
from dask.highlevelgraph import HighLevelGraph
from numpy.typing import DTypeLike

Key = tuple[Any, ...]
Task = tuple[Any, ...]  # A function, and its arguments or their keys.
Graph = dict[Any, Task]

_FAN_IN = 4


def add_tree(graph: Graph, prefix: Key, tasks: list[Task], combine: Callable[..., Any]) -> Key:
    """Adds the tasks and a tree that combines their results in order. Gives the key of its root."""
    for level in itertools.count():
        keys = [(*prefix, level, number) for number in range(len(tasks))]
        graph.update(zip(keys, tasks, strict=True))
        if len(keys) == 1:
            break
        tasks = [(combine, *keys[at : at + _FAN_IN]) for at in range(0, len(keys), _FAN_IN)]
    return keys[0]


def as_array(
    name: str, graph: Graph, chunks: tuple[Any, ...], dtype: DTypeLike, dependencies: list[Any]
) -> Any:
    """The Dask array whose chunks are the graph's keys of this name."""
    whole = HighLevelGraph.from_collections(name, graph, dependencies)
    return da.Array(whole, name, chunks, meta=np.empty((0,) * len(chunks), dtype))
