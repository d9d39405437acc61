"""One workload, and how it is timed: whole public calls by the wall clock, after a warm-up."""

import resource
import statistics
import time
from collections.abc import Callable
from contextlib import nullcontext
from dataclasses import dataclass, field, replace
from typing import Any

import gpukern
from gpukern import _hooks, cuda

Timed = Callable[[], object]
Peers = dict[str, Callable[[], Timed]]  # By name, functions that prepare a call to be timed.

SLOW_SECONDS = 0.7  # Runs that have taken this long are enough, even if fewer than three.
ONCE_SECONDS = 1.5  # A first call that takes longer stands, since a warm-up would hardly show.


@dataclass
class Case:
    variant: str
    run: Timed
    error: Callable[[Any], float]  # Of what `run` returns.
    tolerance: float
    work: float = 1  # Relative to the row's own, and so is its target.
    speed_ups: dict[str, float] = field(default_factory=dict)  # Targets, over the peers named.
    peers: Peers = field(default_factory=dict)
    peer_share: float = 1  # The part of the work that the peers are given; their times are scaled.
    engine: str | None = None  # Forced.
    settings: dict[str, Any] = field(default_factory=dict)  # For `gpukern.config`.
    on_gpu: bool = True
    seconds: float = 0.05  # How long to keep repeating.

    def beside(self, peers: Peers, **fields: Any) -> "Case":
        return replace(self, peers=peers, **fields)

    def noting(self, detail: str) -> "Case":
        return replace(self, variant=f"{self.variant}, {detail}")


@dataclass
class Measurement:
    row: str
    variant: str
    ms: float
    target_ms: float | None
    peers_ms: dict[str, float]
    error: float
    tolerance: float
    engines: list[str]
    devices: list[str]
    peak_bytes: dict[str, int]  # What gpukern itself allocated, on each device.
    peak_rss_growth_bytes: int
    notes: list[str]
    absent_peers: list[str] = field(default_factory=list)  # Not installed, failed or skipped.

    @property
    def correct(self) -> bool:
        return self.error <= self.tolerance

    @property
    def missed(self) -> bool:
        return self.target_ms is not None and self.ms > self.target_ms

    @property
    def peer(self) -> str:
        """The fastest one's name, or "" if none ran."""
        return min(self.peers_ms, key=self.peers_ms.__getitem__, default="")

    @property
    def ratio(self) -> float:
        return self.peers_ms[self.peer] / self.ms


def timed(run: Timed, on_gpu: bool) -> tuple[float, Any]:
    """The seconds that a call takes, and its result, whose freeing is no part of the call."""
    start = time.perf_counter()
    result = run()
    if on_gpu:
        cuda.synchronize()
    return time.perf_counter() - start, result


def median_ms(run: Timed, on_gpu: bool, seconds: float) -> float:
    """Of the runs that fill `seconds`, and at least three unless they are slow."""
    times: list[float] = []
    total = 0.0
    while total < (SLOW_SECONDS if len(times) < 3 else seconds):
        times.append(timed(run, on_gpu)[0])
        total += times[-1]
    return 1e3 * statistics.median(times)


def peak_rss() -> int:
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024


def time_peers(case: Case) -> tuple[dict[str, float], list[str]]:
    """The times of those that are installed, and a note on each that failed."""
    peers_ms, notes = {}, []
    for name, prepare in case.peers.items():
        try:
            run = prepare()
            if case.on_gpu:
                timed(run, on_gpu=True)  # Loads or compiles its kernels.
            peers_ms[name] = median_ms(run, case.on_gpu, case.seconds) / case.peer_share
        except ImportError:
            continue
        except Exception as failure:
            notes.append(f"{name} failed: {failure!r:.200}")
    return peers_ms, notes


def measure(row: str, case: Case, row_target_ms: float | None, with_peers: bool) -> Measurement:
    places = ["cpu", "cuda"] if case.on_gpu and cuda.is_available() else ["cpu"]
    with gpukern.config(**case.settings):
        held, rss = {place: _hooks.memory_use(place)[0] for place in places}, peak_rss()
        with _hooks.force(engine=case.engine) as trace:
            first, result = timed(case.run, case.on_gpu)
        peak = {place: _hooks.memory_use(place)[1] - held[place] for place in places}
        rss_growth = peak_rss() - rss
        error = case.error(result)
        del result
        if first > ONCE_SECONDS:
            ms = 1e3 * first
        else:
            # Tracing has a cost, which a small call would show.
            with _hooks.force(engine=case.engine) if case.engine else nullcontext():
                ms = median_ms(case.run, case.on_gpu, case.seconds)

    peers_ms, notes = time_peers(case) if with_peers else ({}, [])
    if first > ONCE_SECONDS:
        notes.append("one call, without a warm-up")
    targets = [peers_ms[name] / ratio for name, ratio in case.speed_ups.items() if name in peers_ms]
    if row_target_ms:
        targets.append(row_target_ms * case.work)
    return Measurement(
        row=row,
        variant=case.variant,
        ms=ms,
        target_ms=min(targets, default=None),
        peers_ms=peers_ms,
        error=error,
        tolerance=case.tolerance,
        engines=sorted(trace.engines),
        devices=sorted(trace.devices),
        peak_bytes=peak,
        peak_rss_growth_bytes=rss_growth,
        notes=notes,
        absent_peers=[name for name in case.peers if name not in peers_ms],
    )
