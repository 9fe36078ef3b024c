"""SuPar. Its trees have no labels, so labels are summed or maximised out first, inside the timed call."""

from collections.abc import Sequence

from supar.structs import DependencyCRF, LinearChainCRF
from torch import Tensor
from torch.nn.functional import pad

from benchmarking.cases import Job, Problem
from benchmarking.contenders.entry import Entry, autograd_bytes, laid_out, training_entry, with_labels


def entries(problem: Problem, job: Job) -> list[Entry]:
    return [(_chain if problem.case.structure == "chain" else _tree)(problem, job)]


def _with_start_and_end(emissions: Tensor, transitions: Tensor) -> Sequence[Tensor]:
    return emissions, pad(transitions, (0, 1, 0, 1))


def _dependent_first(arcs: Tensor) -> Sequence[Tensor]:
    return [arcs.transpose(1, 2)]


def _chain(problem: Problem, job: Job) -> Entry:
    def chain(emissions: Tensor, transitions: Tensor) -> LinearChainCRF:
        return LinearChainCRF(emissions, transitions, problem.lengths)

    size = autograd_bytes(problem)
    if job == "train":
        return training_entry(problem, _with_start_and_end, lambda *scores: chain(*scores).log_partition, size)
    scores = laid_out(problem, _with_start_and_end)
    return Entry(lambda: chain(*scores).argmax, lambda tags: [tags], size)


def _tree(problem: Problem, job: Job) -> Entry:
    case, size = problem.case, autograd_bytes(problem)

    def tree(arcs: Tensor) -> DependencyCRF:
        return DependencyCRF(arcs, problem.lengths, multiroot=not case.single_root)

    def log_partition(arcs: Tensor) -> Tensor:
        return tree(arcs.logsumexp(-1) if case.labels else arcs).log_partition

    if job == "train":
        return training_entry(problem, _dependent_first, log_partition, size)
    [arcs] = laid_out(problem, _dependent_first)

    def argmax() -> tuple[Tensor, Tensor | None]:
        if not case.labels:
            return tree(arcs).argmax, None
        best, labels = arcs.max(-1)
        return tree(best).argmax, labels.transpose(1, 2)

    return Entry(argmax, lambda result: [with_labels(result[0][:, 1:], result[1])], size)
