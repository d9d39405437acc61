"""One workload, and how it is timed: whole public calls by the wall clock, after a warm-up."""

import resource
import statistics
import time
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import gpukern
from benchmarks.peers import Timed
from gpukern import _hooks, cuda

SLOW_SECONDS = 1.0


@dataclass
class Case:
    variant: str
    run: Timed
    error: Callable[[Any], float]  # Of what `run` returns.
    tolerance: float
    target_ms: float | None = None
    target_ratio: float | None = None  # The fastest peer's time over ours.
    peers: dict[str, Callable[[], Timed]] = field(default_factory=dict)
    peer_share: float = 1  # The part of the work that the peers are given; their times are scaled.
    engine: str | None = None  # Forced.
    rivals: tuple[str, ...] = ()  # Engines to force in turn, which then count as peers.
    settings: dict[str, Any] = field(default_factory=dict)  # For `gpukern.config`.
    on_gpu: bool = True
    seconds: float = 0.2  # How long to keep repeating.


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


def seconds_for(run: Timed, on_gpu: bool) -> float:
    start = time.perf_counter()
    result = run()
    if on_gpu:
        cuda.synchronize()
    elapsed = time.perf_counter() - start
    del result  # Unmapping gigabytes is not part of the call.
    return elapsed


def median_ms(run: Timed, case: Case) -> float:
    """Of at least three runs, unless they are slow."""
    times = [seconds_for(run, case.on_gpu)]
    total = times[0]
    while total < (SLOW_SECONDS if len(times) < 3 else case.seconds):
        times.append(seconds_for(run, case.on_gpu))
        total += times[-1]
    return 1e3 * statistics.median(times)


def peak_rss() -> int:
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024


def measure(row: str, case: Case, with_peers: bool) -> Measurement:
    places = ["cpu", "cuda"] if case.on_gpu and cuda.is_available() else ["cpu"]
    with gpukern.config(**case.settings):
        held, rss = {place: _hooks.memory_use(place)[0] for place in places}, peak_rss()
        with _hooks.force(engine=case.engine) as trace:
            result = case.run()
        peak = {place: _hooks.memory_use(place)[1] - held[place] for place in places}
        rss_growth = peak_rss() - rss
        error = case.error(result)
        del result
        ms = forced_ms(case, case.engine) if case.engine else median_ms(case.run, case)
        peers_ms = {f"forced {engine}": forced_ms(case, engine) for engine in case.rivals}

    notes = [", ".join(f"{name} {t:.3f}" for name, t in peers_ms.items())] if peers_ms else []
    for name, prepare in case.peers.items() if with_peers else ():
        try:
            run = prepare()
            if case.on_gpu:
                seconds_for(run, on_gpu=True)  # Loads or compiles its kernels.
            peers_ms[name] = median_ms(run, case) / case.peer_share
        except ImportError:
            continue
        except Exception as failure:
            notes.append(f"{name} failed: {failure!r:.200}")

    target_ms = case.target_ms
    if case.target_ratio and peers_ms:
        target_ms = min(peers_ms.values()) / case.target_ratio
    return Measurement(
        row=row,
        variant=case.variant,
        ms=ms,
        target_ms=target_ms,
        peers_ms=peers_ms,
        error=error,
        tolerance=case.tolerance,
        engines=sorted(trace.engines),
        devices=sorted(trace.devices),
        peak_bytes=peak,
        peak_rss_growth_bytes=rss_growth,
        notes=notes,
    )


def forced_ms(case: Case, engine: str) -> float:
    with _hooks.force(engine=engine):
        seconds_for(case.run, case.on_gpu)
        return median_ms(case.run, case)
