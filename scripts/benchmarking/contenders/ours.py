"""structnlp, with default options."""

from typing import Any

from torch import Tensor

import structnlp as sn
from benchmarking.cases import Job, Problem
from benchmarking.contenders.entry import Entry, training_entry, unchanged


def entries(problem: Problem, job: Job) -> list[Entry]:
    case, lengths = problem.case, problem.lengths_if_mixed

    def distribution(*scores: Tensor) -> Any:
        if case.structure == "chain":
            return sn.LinearChain(scores[0], scores[1], lengths)
        return sn.DependencyTree(scores[0], lengths, single_root=case.single_root)

    if job == "train":
        return [training_entry(problem, unchanged, lambda *scores: distribution(*scores).log_partition)]
    return [Entry(lambda: distribution(*problem.scores).argmax, lambda structures: [structures])]
