"""Learn a task through a latent tree, and compare with softmax attention: ``python examples/latent_tree.py``.

The input is a nested list, such as ``[ 3 [ 9 1 ] 5 ]``. At each opening bracket, the model must name the largest digit
directly inside it: here 5 and 9. That is all the supervision. A BiLSTM scores arcs, and a bracket sees only the sum of
its dependents' embeddings, so the answer has to travel along the arcs. The models differ only in how they turn the
arcs' scores into weights.
"""

import argparse
import random
from collections.abc import Callable
from functools import partial
from statistics import mean, stdev
from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn.utils.rnn import pad_sequence

import structnlp as sn
from structnlp.nn import Attended, LatentTree, TreeAttention

OPEN, CLOSE, DIGITS, UNSCORED = 10, 11, 10, -100
SIZE, BATCH = 32, 32
SHORT, LONG = range(10, 21), range(30, 41)  # numbers of tokens


class Lists(NamedTuple):
    tokens: Tensor
    answers: Tensor
    brackets: Tensor  # each digit's opening bracket, counted from 1; for scoring only
    lengths: Tensor


def nested_list(generator: random.Random, depth: int, start: int) -> list[tuple[int, int, int]]:
    """The (token, answer, bracket) of each token, for a list that opens at position ``start``."""
    items, digits = [], []
    count = generator.randint(2, 4)
    surely_digit = generator.randrange(count)
    for index in range(count):
        if index != surely_digit and depth > 1 and generator.random() < 0.5:
            items += nested_list(generator, depth - 1, start + 1 + len(items))
        else:
            digits.append(generator.randrange(DIGITS))
            items.append((digits[-1], UNSCORED, start))
    return [(OPEN, max(digits), UNSCORED), *items, (CLOSE, UNSCORED, UNSCORED)]


def draw(count: int, sizes: range, seed: str) -> Lists:
    generator, rows = random.Random(seed), []
    while len(rows) < count:
        row = nested_list(generator, depth=5, start=1)
        if len(row) in sizes:
            rows.append(torch.tensor(row))
    tokens, answers, brackets = pad_sequence(rows, batch_first=True, padding_value=UNSCORED).unbind(-1)
    return Lists(tokens.clamp(min=0), answers, brackets, torch.tensor([len(row) for row in rows]))


class SoftmaxAttention(nn.Module):
    """The baseline, with `TreeAttention`'s interface: each word weighs its heads regardless of the other words."""

    def forward(self, arcs: Tensor, values: Tensor, lengths: Tensor) -> Attended:
        positions = torch.arange(arcs.shape[1])
        exists = positions <= lengths[:, None]
        allowed = exists[:, None] & (positions[1:, None] != positions)
        weights = arcs.mT[:, 1:].masked_fill(~allowed, -torch.inf).softmax(-1) * exists[:, 1:, None]
        return Attended(weights @ values, weights)


class Reader(nn.Module):
    def __init__(self, attention: nn.Module) -> None:
        super().__init__()
        self.embedding, self.values = nn.Embedding(CLOSE + 1, SIZE), nn.Embedding(CLOSE + 2, SIZE)
        self.encoder = sn.nn.BiLSTM(SIZE, SIZE)
        self.scorer, self.attention = sn.nn.ArcScorer(2 * SIZE, SIZE), attention
        self.answer = nn.Sequential(nn.Linear(SIZE, 2 * SIZE), nn.ReLU(), nn.Linear(2 * SIZE, DIGITS))

    def forward(self, tokens: Tensor, lengths: Tensor) -> tuple[Tensor, Tensor]:
        arcs = self.scorer(self.encoder(self.embedding(tokens.T), lengths).transpose(0, 1))
        values = self.values(nn.functional.pad(tokens, (1, 0), value=CLOSE + 1))  # the root comes first
        weights = self.attention(arcs, values, lengths).weights
        from_dependents = weights[..., 1:].mT @ values[:, 1:]
        return self.answer(from_dependents), weights


# Each attention, with the best of the learning rates 0.003, 0.01, 0.03 and 0.1 under `--split dev`.
MODELS: dict[str, tuple[Callable[[], nn.Module], float]] = {
    "softmax": (SoftmaxAttention, 0.01),
    "tree marginals": (TreeAttention, 0.01),
    "relaxed sample": (LatentTree, 0.01),
    "hard sample": (partial(LatentTree, hard=True), 0.003),
}


def train(model: Reader, data: Lists, lr: float) -> None:
    """One pass, so that every batch is new."""
    batches = list(zip(*(field.split(BATCH) for field in data), strict=True))
    optimizer = torch.optim.Adam(model.parameters(), lr, fused=True)
    schedule = torch.optim.lr_scheduler.LinearLR(optimizer, 1.0, 0.1, len(batches))
    for tokens, answers, _, lengths in batches:
        loss = nn.functional.cross_entropy(model(tokens, lengths)[0].mT, answers, ignore_index=UNSCORED)
        optimizer.zero_grad()
        loss.backward()
        nn.utils.clip_grad_norm_(model.parameters(), 1.0)
        optimizer.step()
        schedule.step()


@torch.no_grad()
def evaluate(model: Reader, data: Lists) -> list[float]:
    """The percentage of right answers, and of digits whose heaviest head is their own bracket."""
    scores, weights = model.eval()(data.tokens, data.lengths)
    pairs = [(scores.argmax(-1), data.answers), (weights.argmax(-1), data.brackets)]
    return [100 * (found == gold)[gold != UNSCORED].float().mean().item() for found, gold in pairs]


def main(arguments: list[str] | None = None) -> dict[str, list[list[float]]]:
    parser = argparse.ArgumentParser(description="Compare a latent tree with softmax attention on nested lists.")
    parser.add_argument("--seeds", type=int, default=5)
    parser.add_argument("--steps", type=int, default=400)
    parser.add_argument("--lists", type=int, default=500, help="how many of each length to score")
    parser.add_argument("--lr", type=float, help="by default each model's own")
    parser.add_argument("--split", choices=["dev", "test"], default="test")
    options = parser.parse_args(arguments)
    if min(options.seeds, options.steps, options.lists) < 1:
        parser.error("--seeds, --steps and --lists must be at least 1")

    held_out = [draw(options.lists, sizes, f"{options.split} {sizes}") for sizes in (SHORT, LONG)]
    training = [draw(options.steps * BATCH, SHORT, f"train {seed}") for seed in range(options.seeds)]
    columns = [f"{sizes[0]}-{sizes[-1]} {what}" for sizes in (SHORT, LONG) for what in ("answers", "heads")]
    print(f"Percent right on lists of so many tokens: mean ± standard deviation of {options.seeds} seeds")
    print(" " * 14, *(f"{column:>14}" for column in columns))
    results: dict[str, list[list[float]]] = {}
    for name, (attention, lr) in MODELS.items():
        runs = results[name] = []
        for seed, data in enumerate(training):
            torch.manual_seed(seed)
            model = Reader(attention())
            train(model, data, options.lr or lr)
            runs.append([score for lists in held_out for score in evaluate(model, lists)])
        cells = [f"{mean(each):.1f} ± {stdev(each) if len(each) > 1 else 0:4.1f}" for each in zip(*runs, strict=True)]
        print(f"{name:<14}", *(f"{cell:>14}" for cell in cells), flush=True)
    return results


if __name__ == "__main__":
    torch.set_num_threads(1)  # the tensors are too small to share out
    main()
