"""How a row is declared."""

from collections.abc import Callable, Iterator
from typing import NamedTuple

from benchmarks.timing import Case

Cases = Iterator[Case]


class Scope(NamedTuple):
    """How much of each row to run."""

    small: bool = False  # Only to see that it runs.
    variants: bool = True  # Also the cases in its neighbourhood, which should run at a like rate.

    def shape(self, *full: int) -> tuple[int, ...]:
        return tuple(n if n < 200 or not self.small else 100 + int(n**0.45) for n in full)


class Row(NamedTuple):
    subject: str
    cases: Callable[[Scope], Cases]


ROWS: dict[str, Row] = {}


def row(cases: Callable[[Scope], Cases]) -> Callable[[Scope], Cases]:
    """Names a row after its function, and its subject after its module."""
    name = cases.__name__.rstrip("_").replace("_", "-")
    ROWS[name] = Row(cases.__module__.rpartition(".")[2], cases)
    return cases
