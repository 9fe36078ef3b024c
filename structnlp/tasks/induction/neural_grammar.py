"""A PCFG's probabilities as functions of a vector for each symbol (Kim, Dyer and Rush 2019)."""

import torch
from torch import Tensor, nn


class _Residual(nn.Sequential):
    def __init__(self, size: int) -> None:
        super().__init__(nn.Linear(size, size), nn.ReLU(), nn.Linear(size, size), nn.ReLU())

    def forward(self, input: Tensor) -> Tensor:
        return input + super().forward(input)


def _network(size: int, outcomes: int) -> nn.Sequential:
    return nn.Sequential(nn.Linear(size, size), _Residual(size), _Residual(size), nn.Linear(size, outcomes))


class NeuralGrammar(nn.Module):
    def __init__(self, nonterminals: int, preterminals: int, words: int, size: int) -> None:
        super().__init__()
        self.symbols = nonterminals + preterminals
        self.start, self.phrases, self.tags = (
            nn.Parameter(torch.empty(count, size)) for count in (1, nonterminals, preterminals)
        )
        self.to_root, self.to_words = _network(size, nonterminals), _network(size, words)
        self.to_children = nn.Linear(size, self.symbols**2)
        for weight in self.parameters():
            if weight.dim() > 1:
                nn.init.xavier_uniform_(weight)

    def forward(self) -> tuple[Tensor, Tensor, Tensor]:
        """The log-probabilities ``emissions[word, T]``, ``rules[S, S + T, S + T]`` and ``root[S]``."""
        emissions = self.to_words(self.tags).float().log_softmax(-1).T
        rules = self.to_children(self.phrases).float().log_softmax(-1).view(-1, self.symbols, self.symbols)
        return emissions, rules, self.to_root(self.start)[0].float().log_softmax(-1)
