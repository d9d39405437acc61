"""Times workloads beside whichever peers are installed, and checks each result."""

import argparse
import json
import re
import sys
import traceback
from dataclasses import asdict
from pathlib import Path

import gpukern
from benchmarks.rows import EXTRAS, ROWS
from benchmarks.timing import Measurement, measure
from gpukern import cuda

LINE = "{:<15}{:<33}{:>10}{:>10} {:<5}{:>10} {:<23}{:>8}{:>9}{:>9}  {}"
HEADINGS = ["row", "variant", "ms", "target", "", "peer ms", "peer", "ratio", "error", "peak MB"]


def full(*shape: int) -> tuple[int, ...]:
    return shape


def small(*shape: int) -> tuple[int, ...]:
    return tuple(n if n < 200 else 100 + int(n**0.45) for n in shape)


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
    """`info()`, with the processor's name and the versions of the peers imported so far."""
    facts = gpukern.info()
    cpuinfo = Path("/proc/cpuinfo")
    if cpuinfo.exists() and (name := re.search(r"model name\s*: (.+)", cpuinfo.read_text())):
        facts["processor"] = name[1]
    if peers := [name for name in ("scipy", "torch", "cupy", "jax") if name in sys.modules]:
        facts["peers"] = ", ".join(f"{name} {sys.modules[name].__version__}" for name in peers)
    return str(facts)


def main() -> int:
    parser = argparse.ArgumentParser(
        prog="python -m benchmarks", description=__doc__, epilog=f"rows: {', '.join(ROWS)}"
    )
    usual = (
        f"rows, or the groups gpu and cpu (default: all that can run but {' and '.join(EXTRAS)})"
    )
    parser.add_argument("rows", nargs="*", help=usual)
    parser.add_argument("--json", type=Path, metavar="FILE", help="also write the results here")
    parser.add_argument("--no-peers", action="store_true", help="time gpukern alone")
    parser.add_argument("--small", action="store_true", help="only check that the rows run")
    arguments = parser.parse_args()

    groups = {"cpu": [name for name in ROWS if name.startswith("cpu-")]}
    groups["gpu"] = [name for name in ROWS if name not in groups["cpu"] + EXTRAS]
    gpu_rows_can_run = arguments.small or cuda.is_available()
    asked = arguments.rows or ["gpu"] * gpu_rows_can_run + ["cpu"]
    names = [name for word in asked for name in groups.get(word, [word])]
    for name in names:
        if name not in ROWS:
            parser.error(f"there is no row {name!r}")
        if name not in groups["cpu"] and not gpu_rows_can_run:
            parser.error(f"row {name} needs a GPU")

    print(machine(), LINE.format(*HEADINGS, "engine"), sep="\n\n", flush=True)
    results: list[Measurement] = []
    failed = []
    for name in names:
        try:
            for case in ROWS[name](small if arguments.small else full):
                case.seconds *= not arguments.small
                results.append(measure(name, case, with_peers=not arguments.no_peers))
                print(line(results[-1]), flush=True)
        except Exception:
            failed.append(name)
            print(f"{name:<15}FAILED\n{traceback.format_exc(limit=-2)}", flush=True)
        if arguments.json:
            report = {
                "machine": machine(),
                "small": arguments.small,
                "results": list(map(asdict, results)),
                "failed": failed,
            }
            arguments.json.write_text(json.dumps(report, indent=1) + "\n")
    return int(bool(failed) or not all(result.correct for result in results))


if __name__ == "__main__":
    sys.exit(main())
