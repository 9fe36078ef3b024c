"""The least that any torch library could take: an empty autograd call, and one pass over the inputs and outputs."""

from typing import Any

import torch
from torch import Tensor

from benchmarking.cases import Job, Problem
from benchmarking.contenders.entry import Entry, training_entry, unchanged


class ReadAndWrite(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, *scores: Tensor) -> Tensor:
        context.save_for_backward(*scores)
        for shared in scores[1:]:
            shared.sum()
        return scores[0].flatten(1).sum(1)

    @staticmethod
    def backward(context: Any, *_: Tensor) -> tuple[Tensor, ...]:
        return tuple(torch.ones_like(scores) for scores in context.saved_tensors)


def entries(problem: Problem, job: Job) -> list[Entry]:
    if job == "train":
        return [training_entry(problem, unchanged, ReadAndWrite.apply)]

    def run() -> Tensor:
        ReadAndWrite.apply(*problem.scores)
        return problem.lengths.new_zeros(problem.case.batch, problem.case.words)

    return [Entry(run, lambda structures: [structures])]
