"""Times workloads beside whichever peers are installed, and checks each result."""

import argparse
import json
import re
import sys
import time
import traceback
from dataclasses import asdict
from pathlib import Path

import gpukern
from benchmarks.rows import GROUPS, ROWS, Scope
from benchmarks.rows.cpu import instruction_sets
from benchmarks.targets import TARGET_MS
from benchmarks.timing import Measurement, measure
from gpukern import _config, _hooks, cuda

PEER_MODULES = ["scipy", "sklearn", "faiss", "cuvs", "torch", "cupy", "jax"]
LINE = "{:<22}{:<58}{:>9}{:>9} {:<5}{:>9} {:<25}{:>8}{:>9}{:>9}  {}"
HEADINGS = ["row", "variant", "ms", "target", "", "peer ms", "peer", "ratio", "error", "peak MB"]


def line(result: Measurement) -> str:
    peer = result.peer
    text = LINE.format(
        result.row,
        result.variant,
        f"{result.ms:.4g}",
        f"{result.target_ms:.4g}" if result.target_ms else "",
        "WRONG" if not result.correct else "slow" if result.missed else "",
        f"{result.peers_ms[peer]:.4g}" if peer else "",
        peer,
        f"{result.ratio:.2f}" if peer else "",
        f"{result.error:.1e}" if result.error else "0",
        f"{sum(result.peak_bytes.values()) / 1e6:.0f}",
        " ".join(result.engines + result.devices),
    )
    return "; ".join([text, *result.notes])


def machine() -> str:
    """`info()`, with the instruction sets in use, the processor and the peers imported so far."""
    facts = gpukern.info()
    facts["kernels"] = " ".join(instruction_sets()[1:]) or "portable"
    cpuinfo = Path("/proc/cpuinfo")
    if cpuinfo.exists() and (name := re.search(r"model name\s*: (.+)", cpuinfo.read_text())):
        facts["processor"] = name[1]
    if peers := [name for name in PEER_MODULES if name in sys.modules]:
        facts["peers"] = ", ".join(f"{name} {sys.modules[name].__version__}" for name in peers)
    return str(facts)


def parse(words: list[str] | None) -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        prog="python -m benchmarks",
        description=__doc__,
        epilog=f"Groups: {', '.join(GROUPS)}. Rows: {', '.join(ROWS)}.",
    )
    add = parser.add_argument
    add("rows", nargs="*", help="rows or groups (default: cpu, and gpu if there is a GPU)")
    add("--skip", nargs="+", default=[], metavar="ROW", help="rows or groups to leave out")
    add("--json", type=Path, metavar="FILE", help="also write the results here")
    add("--no-peers", action="store_true", help="time gpukern alone")
    add("--no-variants", action="store_true", help="leave out each row's neighbourhood")
    add("--isa", choices=list(_config.isas()), help="hold gpukern, but no peer, to this on the CPU")
    add("--small", action="store_true", help="only check that the rows run")
    arguments = parser.parse_args(words)

    def expand(asked: list[str]) -> list[str]:
        names = [name for word in asked for name in GROUPS.get(word, [word])]
        if unknown := [name for name in names if name not in ROWS]:
            parser.error(f"there is no row or group {unknown[0]!r}")
        return list(dict.fromkeys(names))

    gpu_rows_can_run, skipped = arguments.small or cuda.is_available(), expand(arguments.skip)
    asked = expand(arguments.rows or ["gpu"] * gpu_rows_can_run + ["cpu"])
    arguments.rows = [name for name in asked if name not in skipped]
    for name in arguments.rows:
        if name not in GROUPS["cpu"] and not gpu_rows_can_run:
            parser.error(f"row {name} needs a GPU")
    return arguments


def run(arguments: argparse.Namespace) -> int:
    scope, start = Scope(arguments.small, not arguments.no_variants), time.monotonic()
    print(machine(), LINE.format(*HEADINGS, "engine"), sep="\n\n", flush=True)
    results: list[Measurement] = []
    failed = []
    for name in arguments.rows:
        try:
            for case in ROWS[name].cases(scope):
                case.seconds *= not scope.small
                results.append(measure(name, case, TARGET_MS.get(name), not arguments.no_peers))
                print(line(results[-1]), flush=True)
            if not results or results[-1].row != name:
                print(f"{name:<22}skipped: set GPUKERN_TEST_DATA to the folder of real data")
        except Exception:
            failed.append(name)
            print(f"{name:<22}FAILED\n{traceback.format_exc(limit=-2)}", flush=True)
        if arguments.json:  # After every row, so that a run that is cut short leaves its figures.
            report = {
                "machine": machine(),
                "small": scope.small,
                "results": list(map(asdict, results)),
                "failed": failed,
            }
            arguments.json.write_text(json.dumps(report, indent=1) + "\n")
    wrong, missed = sum(not it.correct for it in results), sum(it.missed for it in results)
    print(
        f"\n{len(results)} cases in {time.monotonic() - start:.0f} s: {wrong} wrong, "
        f"{missed} slower than their targets, {len(failed)} rows failed."
    )
    return int(bool(failed or wrong))


def main(words: list[str] | None = None) -> int:
    arguments = parse(words)
    with _hooks.force(isa=arguments.isa):
        # Tracing has a cost, which a small call would show.
        _config.options = _config.options._replace(trace=None)
        return run(arguments)


if __name__ == "__main__":
    sys.exit(main())
