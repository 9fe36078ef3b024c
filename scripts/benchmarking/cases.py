"""The table of cases, and the random scores that every contender gets."""

from dataclasses import dataclass
from typing import Literal

import torch
from torch import Tensor

Job = Literal["train", "argmax"]
JOBS: tuple[Job, ...] = ("train", "argmax")


@dataclass(frozen=True)
class Case:
    name: str
    structure: Literal["chain", "tree"]
    batch: int
    words: int
    labels: int = 0  # 0: unlabelled arcs
    mixed_lengths: bool = False
    single_root: bool = True

    @property
    def sizes(self) -> str:
        labels = f" {'C' if self.structure == 'chain' else 'L'}{self.labels}" if self.labels else ""
        return f"B{self.batch} N{self.words}{labels}"


GROUPS = {
    "main": [
        Case("chain", "chain", 32, 128, 48),
        Case("long-chain", "chain", 8, 2048, 16),
        Case("projective", "tree", 64, 50),
        Case("long-projective", "tree", 32, 128),
    ],
    "untuned": [
        Case("chain-single", "chain", 1, 40, 17),
        Case("chain-mixed", "chain", 37, 90, 23, mixed_lengths=True),
        Case("chain-short", "chain", 256, 6, 17),
        Case("chain-few-labels", "chain", 32, 100, 3),
        Case("chain-many-labels", "chain", 16, 40, 300),
        Case("projective-single", "tree", 1, 40),
        Case("projective-mixed", "tree", 37, 70, mixed_lengths=True),
        Case("projective-short", "tree", 256, 6),
        Case("projective-labelled", "tree", 32, 40, 40),
        Case("projective-many-roots", "tree", 50, 33, single_root=False),
    ],
}
CASES = {case.name: case for cases in GROUPS.values() for case in cases}


@dataclass(frozen=True)
class Problem:
    """A case's inputs in structnlp's layout: ``(emissions, transitions)`` or ``(arcs,)``."""

    case: Case
    scores: tuple[Tensor, ...]
    lengths: Tensor

    @classmethod
    def draw(cls, case: Case, device: str) -> "Problem":
        generator = torch.Generator().manual_seed(0)
        shapes: list[tuple[int, ...]]
        if case.structure == "chain":
            shapes = [(case.batch, case.words, case.labels), (case.labels, case.labels)]
        else:
            shapes = [(case.batch, case.words + 1, case.words + 1, *([case.labels] if case.labels else []))]
        lengths = torch.full((case.batch,), case.words)
        if case.mixed_lengths:  # torch-struct needs a full-length sentence, and chains of two words or more
            lengths[1:] = torch.randint(2, case.words + 1, (case.batch - 1,), generator=generator)
        scores = tuple(torch.randn(shape, generator=generator).to(device) for shape in shapes)
        return cls(case, scores, lengths.to(device))

    @property
    def device(self) -> torch.device:
        return self.lengths.device

    @property
    def mask(self) -> Tensor:
        return torch.arange(self.case.words, device=self.device) < self.lengths[:, None]

    @property
    def lengths_if_mixed(self) -> Tensor | None:
        return self.lengths if self.case.mixed_lengths else None

    def score(self, structures: Tensor) -> Tensor:
        """Each structure's score in float64, computed by none of the contenders."""
        structures = structures.to(self.device).long().clamp(min=0)
        sentence = torch.arange(self.case.batch, device=self.device)[:, None]
        word = torch.arange(self.case.words, device=self.device)
        if self.case.structure == "chain":
            emissions, transitions = self.scores
            parts = emissions[sentence, word, structures].double()
            parts[:, 1:] += transitions[structures[:, :-1], structures[:, 1:]]
        elif self.case.labels:
            parts = self.scores[0][sentence, structures[..., 0], word + 1, structures[..., 1]].double()
        else:
            parts = self.scores[0][sentence, structures, word + 1].double()
        return (parts * self.mask).sum(1)
