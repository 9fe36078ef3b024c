"""The benchmark on tiny sizes: installed peers agree with us, and one that cannot run is reported."""

import json
import time
from dataclasses import replace
from types import SimpleNamespace

import pytest

import benchmark
from benchmarking import contenders, report
from benchmarking.cases import CASES, JOBS, Case, Problem
from benchmarking.comparison import Limits, compare

TINY = [
    Case("tiny-chain", "chain", 3, 5, 4, mixed_lengths=True),
    Case("tiny-tree", "tree", 3, 5, mixed_lengths=True),
    Case("tiny-labelled-forest", "tree", 2, 4, 3, single_root=False),
]


@pytest.fixture(autouse=True)
def no_compiling(monkeypatch):
    monkeypatch.setenv("STRUCTNLP_BACKEND", "torch")


@pytest.mark.parametrize("case", TINY, ids=lambda case: case.name)
def test_peers_agree_and_are_timed(case, tmp_path, monkeypatch, capsys):
    monkeypatch.setitem(CASES, case.name, case)
    output = tmp_path / "results.json"
    assert benchmark.main(["--device=cpu", "--cases", case.name, "--seconds=0.001", f"--json={output}"]) == 0
    results, printed = json.loads(output.read_text()), capsys.readouterr().out
    assert [row["job"] for row in results["rows"]] == list(JOBS)
    for row in results["rows"]:
        assert {measurement["status"] for measurement in row["measurements"]} == {"ok"}, printed
        times = {(m["contender"], m["variant"]): m["median_ms"] for m in row["measurements"]}
        peers = [milliseconds for (name, _), milliseconds in times.items() if name in contenders.PEERS]
        assert row["speedup"] == pytest.approx(min(peers) / times["structnlp", ""])
    assert all(f"Missing peer: {name}" in printed for name in results["missing_peers"])


def crash():
    raise RuntimeError("broken")


@pytest.mark.parametrize("job", JOBS)
@pytest.mark.parametrize(
    ("spoil", "status"),
    [
        (lambda entry: replace(entry, answer=lambda result: [x * 0 for x in entry.answer(result)]), "disagrees"),
        (lambda entry: replace(entry, expected_bytes=10**12), "too much memory"),
        (lambda entry: replace(entry, run=lambda: time.sleep(60)), "too slow"),
        (lambda entry: replace(entry, run=crash), "failed"),
    ],
)
def test_a_faulty_peer_is_reported_and_never_the_fastest(job, spoil, status):
    ours = contenders.load(contenders.OURS)
    peer = SimpleNamespace(entries=lambda problem, job: map(spoil, ours.entries(problem, job)))
    limits = Limits(seconds=0.001, call_seconds=0.05 if status == "too slow" else 60, memory_bytes=1e9)
    modules = {contenders.OURS: ours, contenders.FLOOR: contenders.load(contenders.FLOOR), "supar": peer}
    row = report.summarise(TINY[0], job, compare(Problem.draw(TINY[0], "cpu"), job, modules, limits))
    assert (row["measurements"][-1]["status"], row["fastest_peer"]) == (status, None)
    assert (row["speedup_counting_wrong_answers"] is not None) == (status == "disagrees")
    assert status in report.format_row(row)
