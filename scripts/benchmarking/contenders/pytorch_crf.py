"""pytorch-crf: chains only, time first."""

from collections.abc import Sequence

import torch
import torchcrf
from torch import Tensor

from benchmarking.cases import Job, Problem
from benchmarking.contenders.entry import Entry, autograd_bytes, laid_out, training_entry


def _time_first(emissions: Tensor, transitions: Tensor) -> Sequence[Tensor]:
    return emissions.transpose(0, 1), transitions


def entries(problem: Problem, job: Job) -> list[Entry]:
    case = problem.case
    if case.structure != "chain":
        return []
    crf = torchcrf.CRF(case.labels)
    del crf.transitions, crf.start_transitions, crf.end_transitions  # plain tensors take the parameters' places
    crf.start_transitions = crf.end_transitions = problem.scores[1].new_zeros(case.labels)
    mask = problem.mask.T.contiguous()

    def log_partition(emissions: Tensor, transitions: Tensor) -> Tensor:
        crf.transitions = transitions
        return crf._compute_normalizer(emissions, mask)  # its public call would also score gold tags

    def padded(paths: list[list[int]]) -> list[Tensor]:
        return [torch.tensor([path + [-1] * (case.words - len(path)) for path in paths])]

    if job == "train":
        return [training_entry(problem, _time_first, log_partition, autograd_bytes(problem))]
    emissions, crf.transitions = laid_out(problem, _time_first)
    return [Entry(lambda: crf.decode(emissions, mask), padded)]
