"""SynJax under ``jax.jit``, compiled ahead of timing, with each setting that may be its fastest."""

import os
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import Any

import jax
import numpy as np
import synjax
import torch
from torch import Tensor

from benchmarking.cases import Job, Problem
from benchmarking.contenders.entry import Entry, Layout, laid_out, our_gradients, unchanged, with_labels

# Read when JAX first touches the GPU, most of whose memory it would otherwise take from torch.
os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")

if not hasattr(jax.core, "is_constant_dim"):  # SynJax calls this, and JAX 0.11 removed it
    vars(jax.core)["is_constant_dim"] = lambda size: not jax.export.is_symbolic_dim(size)

_NO_CHECKPOINTS = {"checkpoint_loops": False, "checkpoint_semiring_einsum": False}
_SETTINGS: dict[str, dict[str, Any]] = {
    "default": {},
    "no checkpoints": _NO_CHECKPOINTS,
    "parallel scan": {**_NO_CHECKPOINTS, "linear_chain_crf_forward_algorithm": "parallel"},
}
_MOST_SCANNED_TERMS = 2**30  # the scan has C³ terms a word; past this it is not worth compiling


def entries(problem: Problem, job: Job) -> list[Entry]:
    case = problem.case
    layout: Layout = partial(_edges, problem.mask) if case.structure == "chain" else unchanged
    [scores] = laid_out(problem, layout)
    device = jax.devices(problem.device.type)[0]
    inputs = jax.device_put((scores.cpu().numpy(), problem.lengths.int().cpu().numpy()), device)
    may_scan = case.structure == "chain" and case.batch * case.words * case.labels**3 <= _MOST_SCANNED_TERMS

    def answer(result: Any) -> list[Tensor]:
        first, second = (None if x is None else torch.from_numpy(np.array(x)).to(problem.device) for x in result)
        assert first is not None
        if job == "train":
            assert second is not None
            return [first, *our_gradients(problem, layout, [second])]
        if case.structure == "chain":
            return [first.sum(2).argmax(-1)]
        return [with_labels(first[:, :, 1:].argmax(1), second if second is None else second.long())]

    def entry(variant: str, program: Any) -> Entry:
        memory = program.memory_analysis()
        peak = memory.temp_size_in_bytes + memory.output_size_in_bytes
        return Entry(lambda: jax.block_until_ready(program(*inputs)), answer, peak, peak, variant)

    with ThreadPoolExecutor() as compilers:  # tracing reads the global settings, but compiling can overlap
        programs = {}
        for variant, settings in _SETTINGS.items():
            if variant != "parallel scan" or may_scan:
                with synjax.config_context(**settings):
                    programs[variant] = compilers.submit(jax.jit(_function(problem, job)).lower(*inputs).compile)
    return [entry(variant, program.result()) for variant, program in programs.items()]


def _edges(mask: Tensor, emissions: Tensor, transitions: Tensor) -> Sequence[Tensor]:
    """``[B, N, previous, next]``; the first word is entered from state 0 at no cost."""
    edges = emissions[:, :, None, :] + transitions
    edges[:, 0] = emissions[:, 0, None, :]
    return [edges * mask[:, :, None, None]]  # the parallel scan needs zeros in the padding


def _function(problem: Problem, job: Job) -> Callable[[Any, Any], Any]:
    case = problem.case
    has_arc_labels = case.structure == "tree" and case.labels > 0

    def distribution(scores: Any, lengths: Any) -> Any:
        if case.structure == "chain":
            return synjax.LinearChainCRF(scores, lengths if case.mixed_lengths else None)
        nodes = lengths + 1 if case.mixed_lengths else None  # the root counts
        return synjax.SpanningTreeCRF(
            scores, directed=True, projective=True, single_root_edge=case.single_root, lengths=nodes
        )

    def train(scores: Any, lengths: Any) -> Any:
        def log_partition(scores: Any) -> Any:
            return distribution(jax.nn.logsumexp(scores, -1) if has_arc_labels else scores, lengths).log_partition()

        log_z, pull_back = jax.vjp(log_partition, scores)
        return log_z, *pull_back(jax.numpy.ones_like(log_z))

    def argmax(scores: Any, lengths: Any) -> Any:
        if has_arc_labels:
            return distribution(scores.max(-1), lengths).argmax(), scores.argmax(-1)
        return distribution(scores, lengths).argmax(), None

    return train if job == "train" else argmax
