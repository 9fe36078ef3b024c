"""Time structnlp beside every installed peer: torch-struct, SuPar, pytorch-crf and SynJax.

"train" is log Z and its gradients, from building the distribution on; "argmax" is the best structure. Scores are
float32 and times are medians. Peers get their inputs in their own layout, untimed. Answers are compared before
timing: a peer that disagrees with structnlp is marked, and the exit status is 1 if on some row all peers do.
"""

import argparse
import json
import os
import sys
from pathlib import Path
from types import ModuleType
from typing import Any

import torch

from benchmarking import contenders, report
from benchmarking.cases import CASES, GROUPS, JOBS, Problem
from benchmarking.comparison import Limits, compare
from benchmarking.startup import measure_startup

STARTUP = "startup"


def parse_arguments(arguments: list[str] | None) -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    names, peers = [*GROUPS, STARTUP, *CASES], list(contenders.PEERS)
    add = parser.add_argument
    add("--device", choices=["cpu", "cuda"], default="cuda" if torch.cuda.is_available() else "cpu")
    add("--cases", nargs="+", choices=names, default=[*GROUPS, STARTUP], metavar="NAME", help=", ".join(names))
    add("--peers", nargs="*", choices=peers, default=peers, help="none, for structnlp and the floor alone")
    add("--jobs", nargs="+", choices=JOBS, default=JOBS)
    add("--seconds", type=float, help="time spent on each measurement (default: 1 on a CPU, 0.2 on a GPU)")
    add("--call-limit", type=float, default=10, metavar="SECONDS", help="drop a peer whose first call takes longer")
    add("--memory-limit", type=float, metavar="GB", help="skip a peer that needs more (default: a third of all)")
    add("--json", type=Path, default=Path("outputs/benchmark.json"), metavar="FILE", help="default: %(default)s")
    options = parser.parse_args(arguments)
    if options.device == "cuda" and not torch.cuda.is_available():
        parser.error("torch sees no CUDA device")
    return options


def limits_for(options: argparse.Namespace) -> Limits:
    on_gpu = options.device == "cuda"
    memory = torch.cuda.mem_get_info()[1] if on_gpu else os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")
    memory_limit = options.memory_limit * 1e9 if options.memory_limit else memory / 3
    return Limits(options.seconds or (0.2 if on_gpu else 1), options.call_limit, memory_limit)


def load_peers(names: list[str]) -> tuple[dict[str, ModuleType], dict[str, str]]:
    """The peers that import, and why the others do not."""
    loaded, missing = {}, {}
    for name in names:
        try:
            loaded[name] = contenders.load(name)
        except ImportError as error:
            missing[name] = str(error)
    return loaded, missing


def main(arguments: list[str] | None = None) -> int:
    options = parse_arguments(arguments)
    peers, missing = load_peers(options.peers)
    modules = {name: contenders.load(name) for name in (contenders.OURS, contenders.FLOOR)} | peers
    machine = report.describe_machine(options.device, list(peers))
    results: dict[str, Any] = {"machine": machine, "missing_peers": missing, "rows": []}
    print(json.dumps(machine))
    for name, reason in missing.items():
        print(f"Missing peer: {name} ({reason})")

    def record(text: str) -> None:  # after every row, so that an interrupted run keeps what it measured
        print(f"\n{text}", flush=True)
        options.json.parent.mkdir(parents=True, exist_ok=True)
        options.json.write_text(json.dumps(results, indent=1))

    cases = [case for name in options.cases if name != STARTUP for case in GROUPS.get(name) or [CASES[name]]]
    for case in dict.fromkeys(cases):
        problem = Problem.draw(case, options.device)
        for job in options.jobs:
            results["rows"].append(report.summarise(case, job, compare(problem, job, modules, limits_for(options))))
            record(report.format_row(results["rows"][-1]))
            torch.cuda.empty_cache()  # hands memory back for JAX
    if STARTUP in options.cases:
        results[STARTUP] = measure_startup(options.device)
        record(report.format_startup(results[STARTUP]))
    return int(any(row["speedup_counting_wrong_answers"] and not row["speedup"] for row in results["rows"]))


if __name__ == "__main__":
    sys.exit(main())
