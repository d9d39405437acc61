"""The benchmarks run at a small size, their checks tell a wrong answer, and no loss is hidden."""

import json
import re
from dataclasses import asdict, fields, replace
from pathlib import Path

import numpy as np
import pytest

import gpukern
from benchmarks import __main__ as command
from benchmarks import calls, errors, inputs, labels, places, report, timing
from benchmarks.reference import METRICS
from benchmarks.rows import GROUPS, ROWS, Scope
from benchmarks.rows.cpu import by_instruction_set
from benchmarks.survey import __main__ as survey
from benchmarks.survey import allowance, jobs
from benchmarks.targets import DENSE, TARGET_MS
from benchmarks.timing import Measurement
from gpukern import _config

ROOT = Path(__file__).parent.parent


@pytest.fixture
def ecg(tmp_path, monkeypatch):
    leads = np.random.default_rng(0).integers(900, 1200, (1000, 2), np.int16)
    np.savez(tmp_path / "ecg.npz", leads=leads)
    monkeypatch.setenv("GPUKERN_TEST_DATA", str(tmp_path))


def test_every_row_runs_and_is_right(tmp_path, ecg):
    path = tmp_path / "results.json"
    assert command.main([*ROWS, "--small", "--no-peers", f"--json={path}"]) == 0
    assert {result["row"] for result in json.loads(path.read_text())["results"]} == set(ROWS)
    assert {*TARGET_MS, *GROUPS["standing"], *labels.IN_CHART, *report.CPU_HEADLINES} <= set(ROWS)
    assert set(ROWS) ^ set(labels.IN_MANUAL) == {"notebook-direct", "beyond-memory"}


def test_a_narrower_instruction_set_is_used_and_named(tmp_path, monkeypatch):
    seen, before = [], _config.options

    def measure(*arguments):
        seen.append((_config.options.isa, _config.options.trace, by_instruction_set(512, 1)))
        return timing.measure(*arguments)

    monkeypatch.setattr(command, "measure", measure)
    path = tmp_path / "results.json"
    assert command.main(["cpu-tiny", "--small", "--isa=portable", f"--json={path}"]) == 0
    assert seen == [(_config.isas()["portable"], None, 1)]
    assert _config.options == before
    assert re.search(r"^kernels +portable$", json.loads(path.read_text())["machine"], re.M)


def test_rows_and_variants_can_be_left_out(tmp_path):
    path = tmp_path / "results.json"
    options = ["--small", "--no-peers", "--no-variants", f"--json={path}"]
    assert command.main(["genotypes", "geno-l1", "--skip", "geno-l2", *options]) == 0
    rows = [result["row"] for result in json.loads(path.read_text())["results"]]
    assert rows == [name for name in GROUPS["genotypes"] if name != "geno-l2"]


@pytest.mark.parametrize("name", ROWS)
def test_a_wrong_answer_is_noticed(name, ecg):
    case = next(ROWS[name].cases(Scope(small=True)))
    result = case.run()
    if isinstance(result, tuple):
        wrong = (places.download(result[0]) * 1.01 + 1, *result[1:])
    else:
        wrong = places.download(result) * 1.01 + 1
    assert case.error(wrong) > case.tolerance


def test_whole_numbers_must_be_exact_and_nan_is_wrong():
    case = calls.pdist(inputs.draw("bytes", (20, 50), "uint8"), "cityblock", places.on_host)
    assert case.error(case.run()) == 0
    assert case.error(np.nextafter(case.run(), 0)) == np.inf
    assert errors.worst(np.array([1, np.nan]), np.ones(2)) == np.inf


def test_true_distances_to_the_wrong_neighbours_are_noticed():
    X = inputs.draw("normal", (50, 4), "float64")
    case = calls.kneighbors(X, 3, "euclidean", places.on_host)
    distances, indices = gpukern.kneighbors(X, 4)
    assert case.error((distances[:, :3], indices[:, :3])) <= case.tolerance
    assert case.error((distances[:, 1:], indices[:, 1:])) > case.tolerance
    assert case.error((distances[:, :3], indices[:, 1:])) > case.tolerance


def test_a_row_left_out_of_a_radius_is_noticed():
    case = calls.radius_neighbors(
        inputs.draw("normal", (50, 4), "float64"), 20, "euclidean", places.on_host
    )
    distances, indices, indptr = case.run()
    assert case.error((distances, indices, indptr)) <= case.tolerance
    assert case.error((distances[1:], indices[1:], np.maximum(indptr - 1, 0))) > case.tolerance


def test_a_large_device_array_is_read_in_place():
    values = inputs.draw("normal", (2**12, 2**11), "float64")
    array, i, j = gpukern.to_device(values), np.array([0, 4095]), np.array([7, 2047])
    np.testing.assert_array_equal(places.gather(array, i, j), values[i, j])
    np.testing.assert_array_equal(places.gather(array, i), values[i])


def test_the_strictest_target_holds_and_absent_peers_are_named(monkeypatch):
    def not_installed():
        raise ImportError

    monkeypatch.setattr(timing, "median_ms", lambda run, on_gpu, seconds: run())
    peers = {"fast": lambda: lambda: 8, "slow": lambda: lambda: 30, "absent": not_installed}
    speed_ups = {"fast": 0.5, "slow": 3, "absent": 100}
    case = timing.Case("", lambda: 12, lambda _: 0, 0, 1, speed_ups, peers, on_gpu=False)
    result = timing.measure("row", case, None, with_peers=True)
    assert (result.target_ms, result.missed, result.peer) == (10, True, "fast")
    assert result.absent_peers == ["absent"]


def test_the_survey_draws_every_kind_of_job_and_prices_each():
    drawn = [jobs.draw(0, number, 1e12) for number in range(600)]
    seen = {it.name: {getattr(job, it.name) for job in drawn} for it in fields(jobs.Job)}
    assert all(len(values) > 1 for values in seen.values())
    assert (seen["metric"], seen["kind"]) == (set(METRICS), {*jobs.KINDS, *inputs.ALPHABETS})
    assert all(allowance.on_gpu(job).ms > 0 for job in drawn)
    assert jobs.draw(0, 7, 1e12) == drawn[7] != jobs.draw(1, 7, 1e12)


def test_a_job_that_is_a_row_is_allowed_its_target():
    job = replace(
        jobs.draw(0, 0, 1e6),
        **{"operation": "pdist", "metric": "canberra", "kind": "normal", "result": "float32"},
        **{"rows": DENSE[0], "queries": 0, "features": DENSE[1], "gaps": None, "host": False},
    )
    assert allowance.on_gpu(job) == (TARGET_MS["canberra"], "canberra")


def run_survey(path, device, *options):
    return survey.main(
        ["--jobs=40", "--terms=1e6", f"--device={device}", f"--json={path}", *options]
    )


def test_the_survey_repeats_itself_and_tells_one_bit(tmp_path, device, monkeypatch, capsys):
    first, second = tmp_path / "first", tmp_path / "second"
    comparison = ["--compare", str(first), str(second)]
    assert run_survey(first, device) == run_survey(second, device) == survey.main(comparison) == 0
    assert "40 of 40 common jobs" in capsys.readouterr().out

    cdist = gpukern.cdist
    monkeypatch.setattr(
        gpukern, "cdist", lambda *a, **k: np.nextafter(np.asarray(cdist(*a, **k)), 9)
    )
    run_survey(second, device)
    assert survey.main(comparison) == 1
    others = sum(jobs.draw(0, number, 1e6).operation != "cdist" for number in range(40))
    assert f"{others} of 40 common jobs" in capsys.readouterr().out


def test_runs_on_different_inputs_are_not_compared(tmp_path, monkeypatch):
    run_survey(tmp_path / "first", "cpu", "--jobs=1")
    monkeypatch.setattr(inputs, "portion", lambda elements: 2**12)
    run_survey(tmp_path / "second", "cpu", "--jobs=1")
    with pytest.raises(SystemExit, match="different inputs"):
        survey.main(["--compare", str(tmp_path / "first"), str(tmp_path / "second")])


def test_the_survey_reports_wrong_and_failed_jobs(tmp_path, monkeypatch, capsys):
    pdist = gpukern.pdist
    monkeypatch.setattr(gpukern, "pdist", lambda *a, **k: np.asarray(pdist(*a, **k)) * 1.001)
    monkeypatch.setattr(gpukern, "kneighbors", lambda *a, **k: 1 / 0)
    assert run_survey(tmp_path / "out", "cpu") == 1
    printed = capsys.readouterr().out
    assert "WRONG" in printed
    assert "FAILED: ZeroDivisionError" in printed


def test_the_survey_lists_cliffs():
    def outcome(name, terms, ms, limited=False):
        return survey.Outcome(0, name, terms, limited, "row", allowed_ms=1, ms=ms)

    outcomes = [outcome("cliff", 2e10, 3), outcome("level", 2e10, 1.9), outcome("tiny", 1e6, 9)]
    text = survey.summary([*outcomes, outcome("cramped", 2e10, 50, limited=True)], top=1)
    slowest, cliffs = text.split("Over 1e+10 terms")
    assert "tiny" in slowest
    assert "cliff" in cliffs
    assert "level" not in text
    assert "cramped" not in text


def results_file(path, times, error=0.0, kernels="avx2", **fields):
    """Each row has a target of 10 ms, peers that take 20 and 25, and one that is not installed.

    `times` has a list for each row, with a time for each case.
    """
    peers = {"SciPy": 20, "NumPy product": 25}
    results = [
        Measurement(row, f"case {i}", ms, 10, peers, error, 0, ["bits"], [], {}, 0, [], ["FAISS"])
        for row, own in times.items()
        for i, ms in enumerate(own)
    ]
    machine = f"{command.machine()}\nkernels  {kernels}\ncuda:0  Some card, sm_90"
    run = {"machine": machine, "results": list(map(asdict, results)), "failed": []}
    path.write_text(json.dumps(run | fields))
    return path


@pytest.fixture
def publish(tmp_path):
    """Publishes into a copy of the pages, whose results say "stale". Returns those that change."""
    pytest.importorskip("matplotlib")
    patterns = ["README.md", "docs/*.md", "docs/*.svg", "benchmarks/*.md"]
    pages = {str(it.relative_to(ROOT)): it.read_text() for p in patterns for it in ROOT.glob(p)}
    pages = {name: report.MARKED.sub(r"\1stale\n\4", text) for name, text in pages.items()}
    for name, text in pages.items():
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_text(text)

    def run(*files):
        report.publish(files, tmp_path)
        after = {name: (tmp_path / name).read_text() for name in pages}
        return {name: text for name, text in after.items() if text != pages[name]}

    return run


def test_the_report_hides_no_loss(tmp_path, publish):
    pages = publish(
        results_file(tmp_path / "1", {"cpu-l1-f32": [1], "cpu-l1-f64": [5]}, failed=["cpu-sum"]),
        results_file(tmp_path / "2", {"cpu-l1-f32": [40], "cpu-tiny": [80, 50]}),
        results_file(tmp_path / "3", {"cpu-window": [2]}, error=0.5),
    )
    for part in [
        "2,000 x 2,000 float32 | SciPy | 40 | 20 | **0.5x** |",
        "|  | NumPy product |  | 25 | **0.625x** |",
        "2,000 x 2,000 float64 | SciPy | 5 | 20 | 4x |",
        *["| 80 | 20 | **0.25x** |", "| 50 | 20 | **0.4x** |", "| 2 **wrong** |"],
        "Not timed: FAISS. **Failed:** sum of 10,000,000 float64. Not measured: `cdist`, euclidean",
    ]:
        assert part in pages["benchmarks/times.md"]
    for part in [
        "| cpu-l1-f32 | case 0 | 10 | **4.00** | 0 | bits |  |",
        "| cpu-l1-f64 | case 0 | 10 | 0.50 | 0 | bits |  |",
        "2 of these 5 targets are met. A peer was faster in 3 of 5 comparisons",
        *["5e-01, wrong**", "**Failed:** cpu-sum", "Not measured: cpu-l2-f32"],
    ]:
        assert part in pages["benchmarks/cpu.md"]
    assert "| 80 | 20 | **0.25x** |" in pages["README.md"]


def test_the_chart_has_each_rows_worst_case_and_every_loss_that_matters(tmp_path, publish):
    times = {"knn": [1, 4], "knn-100": [2], "upload": [10, 40], "sum": [20.1], "l2-f32": [2]}
    pages = publish(results_file(tmp_path / "1", times))
    bars = re.findall(r" ([\d.]+)x (\S+)<", pages[report.CHART])
    assert sorted(bars) == [("0.5", "SciPy"), ("5", "SciPy"), ("6.05", "cuVS*")]
    assert "| l2-f32 | cuVS | 12.1 | 6.05x |" in pages["benchmarks/times.md"]


def test_each_time_stands_once(tmp_path, publish):
    times = {"knn": [1.111, 7.777, 3.333], "notebook-direct": [4.444]}
    pages = publish(results_file(tmp_path / "1", times))
    manual, scorecard = pages["benchmarks/times.md"], pages["benchmarks/gpu.md"]
    assert [f"| {ms} |" in manual for ms in (1.11, 7.78, 3.33, 4.44)] == [False, True, False, False]
    assert re.findall(r"\| ([\d.]+); SciPy 20; NumPy", scorecard) == ["1.11", "3.33", "4.44"]


def test_two_instruction_sets_stand_side_by_side(tmp_path, publish):
    pages = publish(
        results_file(tmp_path / "1", {"cpu-knn": [2], "cpu-bed": [1]}, kernels="avx2 avx512"),
        results_file(tmp_path / "2", {"cpu-knn": [40]}, kernels="avx2"),
    )
    for text in (pages["README.md"], pages["benchmarks/times.md"]):
        assert "| AVX-512 ms | Peer's ms | Speed-up | AVX2 ms | Peer's ms | Speed-up |" in text
        assert "| SciPy | 2 | 20 | 10x | 40 | 20 | **0.5x** |" in text
        assert "| SciPy | 1 | 20 | 20x | not measured |" in text
    assert pages["benchmarks/cpu.md"].count("| cpu-knn |") == 2


@pytest.mark.parametrize(
    ("group", "changed"),
    [("cpu", {"benchmarks/cpu.md"}), ("gpu", {"benchmarks/gpu.md", report.CHART})],
)
def test_the_report_leaves_the_other_back_end_alone(tmp_path, publish, group, changed):
    pages = publish(results_file(tmp_path / "1", {row: [1] for row in GROUPS[group]}))
    assert set(pages) == {"README.md", "benchmarks/times.md", *changed}
    for marked in report.MARKED.finditer("".join(pages.values())):
        assert ("stale" in marked[0]) != (set(report.SETS[marked[3]]) <= set(GROUPS[group]))


def test_the_report_refuses_a_small_run(tmp_path):
    with pytest.raises(SystemExit, match="--small"):
        report.load([results_file(tmp_path / "small", {}, small=True)])
