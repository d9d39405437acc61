"""Runs seeded random distance jobs, checks each result, and lists the slowest for their work."""

import argparse
import hashlib
import itertools
import json
import math
import sys
import time
from collections.abc import Iterable
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

import gpukern
from benchmarks import inputs
from benchmarks.cpu_peers import THREADS
from benchmarks.survey import allowance, jobs
from benchmarks.timing import ONCE_SECONDS, timed
from gpukern import _hooks, cuda

USUAL_TERMS = {"cpu": 2e9, "cuda": 1e12}
LARGE_TERMS, CLIFF = 1e10, 2  # A job of more terms, this many times over its allowance, is a cliff.
REPEAT_SECONDS = 0.02


@dataclass
class Outcome:
    number: int
    job: str
    terms: int
    limited: bool  # By `memory_limit`. No row sets a target for that.
    row: str
    allowed_ms: float
    ms: float = 0
    error: float = 0
    engines: list[str] = field(default_factory=list)
    digest: str = ""
    failure: str = ""

    @property
    def slowness(self) -> float:
        return self.ms / self.allowed_ms

    def __str__(self) -> str:
        times = f"{self.slowness:7.1f}x{self.ms:10.4g}{self.allowed_ms:10.4g}  {self.row:<22}"
        text = f"{self.number:>5}{times}{self.terms:8.0e}  {self.job} [{' '.join(self.engines)}]"
        return f"{text}\n       {self.failure}" if self.failure else text


HEADINGS = f"{'job':>5}{'slower':>8}{'ms':>10}{'allowed':>10}  {'by row':<22}{'terms':>8}"


def digest(result: Any) -> str:
    """A hash of a result's bits. Every NaN counts as one, since compilers differ on its sign."""
    hashed = hashlib.sha256()
    for part in map(np.asarray, result if isinstance(result, tuple) else [result]):
        if part.dtype.kind == "f":
            np.copyto(part, np.nan, where=np.isnan(part))
        hashed.update(f"{part.dtype} {part.shape}".encode())
        hashed.update(part.data)
    return hashed.hexdigest()[:32]


def inputs_digest() -> str:
    """Of a sample of each kind of data, which other benchmarks or another NumPy may not repeat."""
    return digest(tuple(inputs.draw(kind, (50, 3000), "float32", gaps=0.1) for kind in jobs.DTYPES))


def run(number: int, job: jobs.Job, device: str, staged: bool, hashing: bool) -> Outcome:
    on_gpu = device == "cuda"
    allowed = allowance.on_gpu(job) if on_gpu else allowance.on_cpu(job)
    outcome = Outcome(number, str(job), job.terms, bool(job.memory_limit), allowed.row, allowed.ms)
    settings = gpukern.config(
        device=device, threads=... if on_gpu else THREADS, memory_limit=job.memory_limit
    )
    try:
        with settings, _hooks.force(staged=staged) as trace:
            case = jobs.case_of(job, device)
            first, result = timed(case.run, on_gpu)
            outcome.error, outcome.engines = case.error(result), sorted(trace.engines)
            outcome.digest = digest(result) if hashing else ""
            del result
            # On a GPU the first call may load a kernel or grow a pool, so it seldom stands alone.
            times = [first]
            while len(times) < 1 + (on_gpu and first < ONCE_SECONDS) or (
                len(times) < 4 and sum(times) < REPEAT_SECONDS
            ):
                times.append(timed(case.run, on_gpu)[0])
        outcome.ms = 1e3 * min(times)
        if not outcome.error <= case.tolerance:
            outcome.failure = f"WRONG: error {outcome.error:.1e}, allowed {case.tolerance:.0e}"
    except Exception as failure:
        outcome.failure = f"FAILED: {failure!r}"
    return outcome


def listing(title: str, outcomes: list[Outcome]) -> str:
    return "\n".join([f"\n{title}", HEADINGS, *map(str, outcomes)] if outcomes else [])


def summary(outcomes: list[Outcome], top: int) -> str:
    failed = [outcome for outcome in outcomes if outcome.failure]
    ranked = [outcome for outcome in outcomes if not outcome.failure and not outcome.limited]
    ranked.sort(key=lambda outcome: -outcome.slowness)
    large = [outcome for outcome in ranked if outcome.terms > LARGE_TERMS]
    cliffs = [outcome for outcome in large if outcome.slowness > CLIFF]
    parts = [
        listing("Slowest for their work, of the jobs without a memory limit:", ranked[:top]),
        listing(f"Over {LARGE_TERMS:.0e} terms and {CLIFF} times their allowance:", cliffs),
        listing("Wrong or failed:", failed),
        f"\n{len(outcomes)} jobs, {len(failed)} wrong or failed. Of the {len(large)} ranked jobs "
        f"of over {LARGE_TERMS:.0e} terms, {len(cliffs)} took over {CLIFF} times their allowance.",
    ]
    return "\n".join(filter(None, parts))


def compare(paths: list[Path]) -> int:
    """Lists the jobs that both files hold and whose results differ."""
    runs = [json.loads(path.read_text()) for path in paths]
    for path, each in zip(paths, runs, strict=True):
        print(f"{path}: {len(each['outcomes'])} jobs on {each['device']} by {each['package']}")
    if runs[0].get("inputs") != runs[1].get("inputs"):
        raise SystemExit("the runs drew different inputs: use one copy of benchmarks and of NumPy")
    first, second = (
        {(it["number"], it["job"]): Outcome(**it) for it in each["outcomes"]} for each in runs
    )
    both = [(first[key], second[key]) for key in first if key in second]
    if not both:
        raise SystemExit("the files have no job in common: run both with one --seed and --terms")
    differing = [(a, b) for a, b in both if a.digest != b.digest or a.failure or b.failure]
    for a, b in differing:
        print(f"{a.number:>5}  {a.job}")
        for it in (a, b):
            print(
                f"       {it.digest[:8]} error {it.error:.1e} {' '.join(it.engines)} {it.failure}"
            )
    rerouted = sum(a.engines != b.engines for a, b in both)
    print(
        f"{len(both) - len(differing)} of {len(both)} common jobs are right and equal to the bit."
    )
    print(f"{rerouted} took other engines.")
    if ratios := [b.ms / a.ms for a, b in both if a.ms and b.ms]:
        low, median, high = np.percentile(ratios, [5, 50, 95])
        print(f"Second time over first: median {median:.2f}, 5% to 95% {low:.2f} to {high:.2f}.")
    return int(bool(differing))


def parse(words: list[str] | None) -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.survey", description=__doc__)
    add = parser.add_argument
    add("--device", choices=list(USUAL_TERMS), help="default: cuda if there is a GPU")
    add("--seed", type=int, default=0)
    add("--seconds", type=float, help="start no job after this long (default 60, without --jobs)")
    add("--jobs", type=int, help="run this many")
    add("--only", type=int, nargs="+", metavar="JOB", help="run the jobs of these numbers")
    add("--terms", type=float, help="of the largest jobs (default 2e9 on the CPU, 1e12 on a GPU)")
    add("--staged", action="store_true", help="make the CPU copy blocks as a GPU does")
    add("--top", type=int, default=15, help="list this many of the slowest")
    add("--json", type=Path, metavar="FILE", help="write each job and its result's digest here")
    add("--compare", type=Path, nargs=2, metavar="FILE", help="compare two such files instead")
    arguments = parser.parse_args(words)
    if arguments.terms is not None and not 1e4 <= arguments.terms <= 1e15:
        parser.error("--terms must be from 1e4 to 1e15")
    if arguments.device == "cuda" and not cuda.is_available():
        parser.error("--device cuda needs a GPU")
    return arguments


def main(words: list[str] | None = None) -> int:
    arguments = parse(words)
    if arguments.compare:
        return compare(arguments.compare)
    device = arguments.device or ("cuda" if cuda.is_available() else "cpu")
    terms = arguments.terms or USUAL_TERMS[device]
    package = str(Path(gpukern.__file__).parent)
    print(f"Seed {arguments.seed}, up to {terms:.0e} terms, on {device} by {package}", flush=True)

    numbers: Iterable[int] = arguments.only or itertools.islice(itertools.count(), arguments.jobs)
    seconds = arguments.seconds or (math.inf if arguments.only or arguments.jobs else 60)
    deadline, outcomes = time.monotonic() + seconds, []
    for number in itertools.takewhile(lambda _: time.monotonic() < deadline, numbers):
        job = jobs.draw(arguments.seed, number, terms)
        outcomes.append(run(number, job, device, arguments.staged, hashing=bool(arguments.json)))
    print(summary(outcomes, arguments.top))
    if arguments.json:
        facts = {"package": package, "device": device, "seed": arguments.seed, "terms": terms}
        report = facts | {"inputs": inputs_digest(), "outcomes": list(map(asdict, outcomes))}
        arguments.json.write_text(json.dumps(report, indent=1) + "\n")
    return int(any(outcome.failure for outcome in outcomes))


if __name__ == "__main__":
    sys.exit(main())
