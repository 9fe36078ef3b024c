"""Results as JSON-ready rows and as text."""

import os
import platform
import re
from dataclasses import asdict
from pathlib import Path
from typing import Any

import torch

from benchmarking import contenders
from benchmarking.cases import Case, Job
from benchmarking.comparison import Measurement


def describe_machine(device: str, peers: list[str]) -> dict[str, Any]:
    cpu_info = Path("/proc/cpuinfo")
    cpu_names = re.findall(r"model name\s*: (.*)", cpu_info.read_text()) if cpu_info.exists() else []
    libraries = [contenders.OURS, "torch", "numpy", "numba", "triton", *peers, *(["jax"] if "synjax" in peers else [])]
    return {
        "device": torch.cuda.get_device_name() if device == "cuda" else "cpu",
        "cpu": cpu_names[0] if cpu_names else platform.processor() or platform.machine(),
        "cores": len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count(),
        "torch_threads": torch.get_num_threads(),
        "versions": {"python": platform.python_version(), **{name: contenders.version(name) for name in libraries}},
    }


def summarise(case: Case, job: Job, measurements: list[Measurement]) -> dict[str, Any]:
    fastest: dict[str, float] = {}
    for measurement in measurements:
        if measurement.median_ms is not None:
            name = measurement.contender
            fastest[name] = min(measurement.median_ms, fastest.get(name, measurement.median_ms))
    ours, floor = fastest.pop(contenders.OURS), fastest.pop(contenders.FLOOR)
    peer = min(fastest, key=fastest.__getitem__, default=None)
    return {
        "case": asdict(case),
        "sizes": case.sizes,
        "job": job,
        "median_ms": ours,
        "fastest_peer": peer,
        "speedup": fastest[peer] / ours if peer else None,
        "times_floor": ours / floor,
        "measurements": [asdict(measurement) for measurement in measurements],
    }


def format_row(row: dict[str, Any]) -> str:
    lead = f"{row['speedup']:.1f}x the speed of {row['fastest_peer']}" if row["fastest_peer"] else "no peer ran"
    lines = [f"{row['case']['name']} ({row['sizes']}), {row['job']}: {lead}; {row['times_floor']:.1f}x the floor"]
    for measurement in row["measurements"]:
        name = ", ".join(filter(None, [measurement["contender"], measurement["variant"]]))
        if measurement["status"] == "ok":
            milliseconds, memory = measurement["median_ms"], _megabytes(measurement["peak_bytes"])
            outcome = f"{milliseconds:10.3f} ms {milliseconds / row['median_ms']:8.1f}x {memory:>12}"
        else:
            outcome = f"{measurement['status']} ({measurement['detail']})"
        lines.append(f"  {name:24}{outcome}")
    return "\n".join(lines)


def format_startup(startup: dict[str, Any]) -> str:
    lines = ["Fresh processes, from `import torch` done to the first result"]
    for structure in ("chain", "tree"):
        for state, seconds in startup[structure].items():
            lines.append(
                f"  {structure}, {state.replace('_', ' ')}: train {seconds['train']:.2f} s"
                f" ({seconds['of_which_inputs_and_device_start']:.2f} s for the inputs and the device),"
                f" then argmax {seconds['argmax']:.2f} s"
            )
    tree = startup["long_tree"]
    memory = _megabytes(tree["peak_bytes"])
    lines.append(f"Marginals of one {tree['words']:,}-word tree: {memory}, {tree['seconds']:.2f} s")
    return "\n".join(lines)


def _megabytes(size: int | None) -> str:
    return "not measured" if size is None else f"{size / 1e6:.1f} MB"
