"""Run one job of one case: check that the contenders agree, then time them side by side."""

import signal
import statistics
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from types import ModuleType

import torch
from torch import Tensor

from benchmarking.cases import Job, Problem
from benchmarking.contenders import FLOOR, OURS
from benchmarking.contenders.entry import Entry
from benchmarking.memory import peak_bytes

ROUNDS = 3
SCORE_TOLERANCE = 1e-4
GRADIENT_TOLERANCE = 2e-2  # peers that never renormalise drift this far on long float32 chains


@dataclass(frozen=True)
class Limits:
    seconds: float  # of timed calls for each entry, which makes at least one call in each round
    call_seconds: float  # for a peer's first call
    memory_bytes: float


@dataclass
class Measurement:
    contender: str
    variant: str = ""
    status: str = "ok"  # otherwise: too much memory, too slow, disagrees or failed
    detail: str = ""
    median_ms: float | None = None
    calls: int = 0
    peak_bytes: int | None = None


@dataclass
class _Trial:
    entry: Entry
    measurement: Measurement
    seconds: list[float] = field(default_factory=list)


def compare(problem: Problem, job: Job, contenders: dict[str, ModuleType], limits: Limits) -> list[Measurement]:
    """A measurement for each entry of each contender. Faults in a peer are recorded; ours are raised."""
    [ours] = contenders[OURS].entries(problem, job)
    expected = _comparable(problem, job, ours.answer(ours.run()))
    measurements = [Measurement(OURS)]
    trials = [_Trial(ours, measurements[0])]
    for name, contender in contenders.items():
        if name == OURS:
            continue
        try:
            entries = contender.entries(problem, job)
        except Exception as error:
            measurements.append(Measurement(name, "", *_describe(error)))
            continue
        for entry in entries:
            verdict = ("ok", "") if name == FLOOR else _check(entry, problem, job, expected, limits)
            measurements.append(Measurement(name, entry.variant, *verdict))
            # A wrong answer is timed too, and marked: SynJax's argmax breaks on the float32 ties of long chains,
            # and leaving it out in silence would flatter our lead.
            if verdict[0] in ("ok", "disagrees"):
                trials.append(_Trial(entry, measurements[-1]))
    _time(trials, problem.device, limits.seconds)
    return measurements


def _comparable(problem: Problem, job: Job, answer: list[Tensor]) -> list[Tensor]:
    """Best structures are compared by their scores, since rounding may break a near tie either way."""
    return answer if job == "train" else [problem.score(answer[0])]


def _check(entry: Entry, problem: Problem, job: Job, expected: list[Tensor], limits: Limits) -> tuple[str, str]:
    if entry.expected_bytes > limits.memory_bytes:
        return "too much memory", f"about {entry.expected_bytes / 1e9:.3g} GB"
    try:
        with _deadline(limits.call_seconds):
            result = entry.run()
        found = _comparable(problem, job, entry.answer(result))
    except Exception as error:
        return _describe(error)
    for index, (ours, theirs) in enumerate(zip(expected, found, strict=True)):
        difference = float((ours - theirs).abs().max() / ours.abs().max().clamp(min=1))
        if not difference <= (GRADIENT_TOLERANCE if index else SCORE_TOLERANCE):  # NaN fails too
            return "disagrees", f"{'a gradient' if index else 'the score'} is off by {difference:.2g} of its scale"
    return "ok", ""


def _describe(error: Exception) -> tuple[str, str]:
    message = str(error).partition("\n")[0][:160]
    if isinstance(error, TimeoutError):
        return "too slow", message
    if isinstance(error, MemoryError) or "out of memory" in message.lower() or "allocate memory" in message:
        return "too much memory", message
    return "failed", f"{type(error).__name__}: {message}"


@contextmanager
def _deadline(seconds: float) -> Iterator[None]:
    """Interrupts a call at its first return to Python after the time is up."""

    def interrupt(*_: object) -> None:
        raise TimeoutError(f"over {seconds:g} s a call")

    previous = signal.signal(signal.SIGALRM, interrupt)
    signal.setitimer(signal.ITIMER_REAL, seconds)
    try:
        yield
    finally:
        signal.setitimer(signal.ITIMER_REAL, 0)
        signal.signal(signal.SIGALRM, previous)


def _time(trials: list[_Trial], device: torch.device, seconds: float) -> None:
    for trial in trials:  # also the last warm-up
        measured = peak_bytes(trial.entry.run, device)
        trial.measurement.peak_bytes = trial.entry.known_peak_bytes or measured
    for _ in range(ROUNDS):  # taking turns spreads any other load on the machine over all contenders
        for trial in trials:
            end = time.perf_counter() + seconds / ROUNDS
            trial.seconds.append(_time_call(trial.entry, device))
            while time.perf_counter() < end:
                trial.seconds.append(_time_call(trial.entry, device))
    for trial in trials:
        trial.measurement.median_ms = 1000 * statistics.median(trial.seconds)
        trial.measurement.calls = len(trial.seconds)


def _time_call(entry: Entry, device: torch.device) -> float:
    on_gpu = device.type == "cuda"
    if on_gpu:
        torch.cuda.synchronize()
    start = time.perf_counter()
    entry.run()
    if on_gpu:
        torch.cuda.synchronize()
    return time.perf_counter() - start
