"""How the tables of a grammar or a segmenter start, and how prediction reads them."""

from collections.abc import Mapping, Sequence

import torch
from scipy import sparse
from torch import Tensor

from structnlp.learners.multinomials import Multinomials
from structnlp.tasks.table_model import TableModel

_NOISE = 0.1  # the standard deviation of the logarithms of the first counts
_KNOWN_COUNT = 1e6  # for each context, so many that the priors hardly move its probabilities
_LEAST_LOG_PROBABILITY = -100.0


def table_with_prior(
    shape: Sequence[int], features: sparse.sparray | None, l2: float, smoothing: float
) -> Multinomials:
    """Relative frequencies are smoothed, and the weights of features are penalised instead."""
    if features is None:
        return Multinomials(shape, smoothing=smoothing)
    return Multinomials(shape, features=features, l2=l2)


def start_near(model: TableModel, counts: Mapping[str, Tensor]) -> None:
    """An M-step on the counts, with noise that makes restarts differ."""
    for name, table in model.tables.items():
        table.randomize(0)
        table.estimate(counts[name] * torch.randn(table.shape).mul(_NOISE).exp())


def transfer(trained: TableModel, model: TableModel) -> None:
    """Take on a trained model's probabilities, whether or not either has features. A new outcome is seen once."""
    for name, table in model.tables.items():
        known, counts = trained.tables[name]().exp(), torch.ones(table.shape)
        counts[tuple(map(slice, known.shape))] = known * _KNOWN_COUNT
        table.estimate(counts)


def finite(model: TableModel) -> dict[str, Tensor]:
    """Log-probabilities under which every input has an answer, even after training without smoothing."""
    return {name: table.nan_to_num(neginf=_LEAST_LOG_PROBABILITY) for name, table in model.log_parameters().items()}
