"""Skipping the masked positions of a sentence, wherever they stand."""

from torch import Tensor

from structnlp.nn.padding import length_mask

_REDUCTIONS = ("mean", "token_mean", "sum", "none")


def check_reduction(reduction: str) -> None:
    if reduction not in _REDUCTIONS:
        raise ValueError(f"reduction is {reduction!r}; expected one of {', '.join(_REDUCTIONS)}")


class KeptPositions:
    """Moves the positions of a mask to the front of each sentence and back, without waiting for the device."""

    def __init__(self, mask: Tensor) -> None:
        self.mask = mask
        self.lengths = mask.sum(dim=1)
        self.order = (~mask).argsort(dim=1, stable=True)
        self.in_front = length_mask(self.lengths, mask.shape[1])

    def gather(self, values: Tensor) -> Tensor:
        return values.gather(1, _spread(self.order, values))

    def scatter(self, values: Tensor, fill: int) -> Tensor:
        return values.scatter(1, _spread(self.order, values), values).masked_fill(_spread(~self.mask, values), fill)

    def reduce(self, values: Tensor, reduction: str) -> Tensor:
        """Combine one value for each sentence. A mean over nothing is 0."""
        if reduction == "mean":
            return values.sum() / max(len(values), 1)
        if reduction == "token_mean":
            return values.sum() / self.lengths.sum().clamp(min=1)
        return values.sum() if reduction == "sum" else values


def _spread(positions: Tensor, values: Tensor) -> Tensor:
    return positions if values.dim() == 2 else positions[..., None].expand_as(values)
