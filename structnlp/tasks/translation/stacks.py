"""Stack decoding (Koehn, Och and Marcu): stack j holds the best hypotheses that cover j source words.

Each stack is filled from the earlier ones, best parents and options first. Hypotheses with equal signatures become
one node of a lattice. They rank by their score, the future cost of the uncovered words, and the jump back to the first
of those. For n words, a beam b, a distortion limit d and t options a start, the work is O(n b d t).
"""

from collections.abc import Callable, Iterator
from functools import partial
from typing import NamedTuple

import numpy as np

from structnlp.nn.jit import compiled
from structnlp.tasks.translation.extraction import ORIENTATIONS
from structnlp.tasks.translation.heap import HEAP, pop, push
from structnlp.tasks.translation.language_models import NGRAM_FEATURES
from structnlp.tasks.translation.lattice import ARC, NONE, add_arc, best_paths
from structnlp.tasks.translation.moves import Moves, allowed_starts, append, cover, next_run, orientation
from structnlp.tasks.translation.ngrams import START, advance
from structnlp.tasks.translation.options import Options, future_costs
from structnlp.tasks.translation.ragged import Ragged

_MODELS = len(NGRAM_FEATURES)
# A signature: all that later scores read. The last phrase's start and option are there for lexicalised reordering.
_GAP, _WINDOW, _START, _END, _OPTION, _STATES = range(6)
SCORE, _FUTURE, RANK = range(3)
_ARCS_PER_HYPOTHESIS = 64  # room for a stack, which is enlarged if it proves too little
_MOST_FIRST_ROOM = 1 << 14
_MIXER = 0x2545F4914F6CDD1D


class Lattice(NamedTuple):
    signatures: np.ndarray
    values: np.ndarray
    heads: np.ndarray
    arcs: np.ndarray
    kept: np.ndarray  # the nodes of each stack in turn, the best first
    stacks: np.ndarray  # where each starts in `kept`
    sizes: np.ndarray  # the numbers of nodes and of arcs
    index: np.ndarray  # a hash table of nodes, in which those of earlier stacks count as free slots
    heap: np.ndarray

    @classmethod
    def empty(cls, length: int, room: int) -> "Lattice":
        size = (length + 1) * room + 2
        nodes = np.empty((size, _STATES + _MODELS), np.int64), np.empty((size, 3)), np.empty(size, np.int32)
        counts = np.empty(size, np.int64), np.empty(length + 2, np.int64), np.empty(2, np.int64)
        scratch = np.zeros(2 * room, np.int32), np.empty(room + 1, HEAP)
        return cls(*nodes, np.empty(size, ARC), *counts, *scratch)

    def best_paths(self, targets: Ragged, k: int) -> tuple[np.ndarray, Ragged]:
        """Once all stacks are filled: the scores and steps of up to k derivations with different words."""
        goal = int(self.sizes[0])
        return best_paths(self.arcs, self.heads[: goal + 1], goal, targets, k, len(self.stacks) - 2)


def attempts(
    options: Options, sentence: int, moves: Moves, lm: np.ndarray, beam: int, limit: int
) -> Iterator[tuple[Lattice, Callable[[int, int], bool]]]:
    """Ever larger lattices, each with a function that fills a range of its stacks and says whether they had room.

    Between stacks a caller may change the SCORE of the nodes that were kept. One of -inf has no children.
    """
    spans = options.spans[options.starts[sentence] : options.starts[sentence + 1]]
    given = spans, future_costs(spans, options.estimates), options.scores, options.tokens, options.targets.starts
    room = min(1 << (_ARCS_PER_HYPOTHESIS * beam).bit_length(), _MOST_FIRST_ROOM)
    while True:
        lattice, room = Lattice.empty(len(spans), room), 4 * room
        yield lattice, partial(_fill, *given, *moves, lm, beam, limit, *lattice)


def search(
    options: Options, sentence: int, moves: Moves, lm: np.ndarray, beam: int, limit: int, k: int
) -> tuple[np.ndarray, Ragged]:
    tried = attempts(options, sentence, moves, lm, beam, limit)
    return next(lattice for lattice, fill in tried if fill(1, len(lattice.stacks) - 1)).best_paths(options.targets, k)


@compiled
def _recombined(signatures: np.ndarray, index: np.ndarray, first: int, new: int) -> int:
    """The node of this stack that has the signature written at ``new``; that itself if there is none."""
    digest = 0
    for column in range(_STATES + _MODELS):
        digest = (digest + signatures[new, column]) * _MIXER
    slot = digest >> 32 & len(index) - 1
    while index[slot] >= first:
        differences = 0
        for column in range(_STATES + _MODELS):
            differences |= signatures[index[slot], column] ^ signatures[new, column]
        if not differences:
            return index[slot]
        slot = slot + 1 & len(index) - 1
    index[slot] = new
    return new


@compiled
def _fill(
    spans: np.ndarray,
    costs: np.ndarray,
    scores: np.ndarray,
    tokens: np.ndarray,
    token_starts: np.ndarray,
    ranked: np.ndarray,
    hopes: np.ndarray,
    ceilings: np.ndarray,
    reordering: np.ndarray,
    remembered: np.ndarray,
    ngram_weights: np.ndarray,
    distortion: float,
    lm: np.ndarray,
    beam: int,
    limit: int,
    signatures: np.ndarray,
    values: np.ndarray,
    heads: np.ndarray,
    arcs: np.ndarray,
    kept: np.ndarray,
    stacks: np.ndarray,
    sizes: np.ndarray,
    index: np.ndarray,
    heap: np.ndarray,
    first_stack: int,
    end_stack: int,
) -> bool:
    length = len(spans)
    if first_stack == 1:
        for column in range(_STATES):
            signatures[0, column] = len(scores) if column == _OPTION else 0
        for model in range(_MODELS):
            signatures[0, _STATES + model] = advance(lm, model, np.int64(START))[1]
        values[0, SCORE], values[0, _FUTURE], kept[0] = 0.0, costs[0, length], 0
        stacks[0], stacks[1], sizes[0], sizes[1] = 0, 1, 1, 0
    nodes, arc = sizes[0], sizes[1]

    for covered in range(first_stack, end_stack):
        first, last_arc, is_last = nodes, arc + len(heap) - 1, covered == length
        bar, ranks = -np.inf, np.int64(0)  # the heap holds the best ranks, and `bar` is the least of a full beam
        for size in range(min(spans.shape[1], covered), 0, -1):
            for place in range(stacks[covered - size], stacks[covered - size + 1]):
                parent = kept[place]
                gap, window, previous_end = (
                    signatures[parent, _GAP],
                    signatures[parent, _WINDOW],
                    signatures[parent, _END],
                )
                run = next_run(gap, window, gap, length)
                while run[0] < length and values[parent, SCORE] > -np.inf:
                    for start in range(*allowed_starts(gap, previous_end, run, size, limit)):
                        end, options = start + size, range(spans[start, size - 1, 0], spans[start, size - 1, 1])
                        if not len(options):
                            continue
                        new_gap, new_window = cover(gap, window, start, end)
                        future = costs[run[0], start] + costs[end, run[1]] - costs[run[0], run[1]]
                        future += values[parent, _FUTURE]
                        ahead = 0.0 if is_last else future - distortion * abs(end - new_gap)
                        turn = orientation(signatures[parent, _START], previous_end, start, end)
                        base = values[parent, SCORE] - distortion * abs(start - previous_end)
                        base += reordering[signatures[parent, _OPTION], ORIENTATIONS + turn]
                        for order in options:
                            option = ranked[order]
                            if base + hopes[option] + ahead < bar:
                                break
                            score = base + reordering[option, turn]
                            if is_last:
                                score += reordering[option, ORIENTATIONS + orientation(start, end, length, length + 1)]
                            hope, score = score + hopes[option] + ahead, score + scores[option]
                            for model in range(_MODELS):
                                state = signatures[parent, _STATES + model]
                                if hope >= bar and ngram_weights[model]:
                                    low, high = token_starts[option], token_starts[option + 1]
                                    log_prob, state = append(lm, model, state, tokens, low, high, is_last)
                                    score += ngram_weights[model] * log_prob
                                    hope += ngram_weights[model] * log_prob - ceilings[option, model]
                                signatures[nodes, _STATES + model] = state
                            if hope < bar:
                                continue
                            if arc == last_arc:
                                return False

                            signatures[nodes, _GAP], signatures[nodes, _WINDOW] = new_gap, new_window
                            signatures[nodes, _START], signatures[nodes, _END] = start * (start > gap), end
                            signatures[nodes, _OPTION] = remembered[option]
                            node = _recombined(signatures, index, first, nodes)
                            if node == nodes:
                                heads[node], values[node, _FUTURE], nodes = NONE, future, nodes + 1
                                ranks = push(heap, ranks, score + ahead, node)
                                ranks = pop(heap, ranks) if ranks > beam else ranks
                                bar = heap[0]["key"] if ranks == beam else bar
                            step = arcs[arc]
                            step["total"], step["previous"], step["option"] = score, parent, option
                            step["start"], step["end"], step["tag"] = start, end, 0
                            if add_arc(arcs, heads, node, arc):
                                values[node, SCORE], values[node, RANK] = score, score + ahead
                            arc += 1
                    run = next_run(gap, window, run[1], length) if run[1] < length else (length, length)
        stacks[covered + 1] = _keep_best(values, first, nodes, bar, beam, heap, kept, stacks[covered])

    sizes[0], sizes[1], heads[nodes] = nodes, arc, NONE
    for node in kept[stacks[length] : stacks[length + 1]] if end_stack > length else kept[:0]:
        arcs[arc]["total"], arcs[arc]["previous"], arcs[arc]["option"] = values[node, SCORE], node, NONE
        add_arc(arcs, heads, nodes, arc)  # the goal
        arc += 1
    return True


@compiled
def _keep_best(
    values: np.ndarray, first: int, end: int, bar: float, beam: int, heap: np.ndarray, kept: np.ndarray, place: int
) -> int:
    """Put the best of these nodes in ``kept`` from ``place`` on, and give the place after them."""
    size = np.int64(0)
    for node in range(first, end):
        if values[node, RANK] >= bar:
            size = push(heap, size, -values[node, RANK], node)
    for _ in range(min(size, beam)):
        kept[place], place = heap[0]["item"], place + 1
        size = pop(heap, size)
    return place


_RANK = RANK
