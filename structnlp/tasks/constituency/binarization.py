"""Reversible changes that make any tree one that a chart can hold: one label a span, and two children a phrase.

The labels that they make hold a space or a bracket, which no treebank's label can.
"""

from collections.abc import Callable, Sequence
from itertools import groupby

from structnlp.data.tree import Tree
from structnlp.schemes import Span

HeadFinder = Callable[[str, list[str]], int]
"""From a phrase's label and its children's, the index of its head child."""


def collapse_unaries(tree: Tree) -> Tree:
    """Phrases over the same words become one, whose label lists theirs from the top down: ``S VP``."""
    chains = groupby(tree.phrases, key=lambda phrase: (phrase.first, phrase.last))
    phrases = [Span(first, last, " ".join(phrase.label for phrase in chain)) for (first, last), chain in chains]
    return Tree(len(tree), phrases)


def expand_unaries(tree: Tree) -> Tree:
    """Undo `collapse_unaries`. Each phrase of a chain has the chain's confidence."""
    links = [(index, label) for index, phrase in enumerate(tree.phrases) for label in phrase.label.split(" ")]
    phrases = [tree.phrases[index]._replace(label=label) for index, label in links]
    return Tree(len(tree), phrases, tree.confidence and [tree.confidence[index] for index, _ in links])


def binarize(tree: Tree, tags: Sequence[str], find_head: HeadFinder = lambda label, children: 0) -> Tree:
    """A head child takes its siblings one at a time, first those to its right, in partial phrases such as ``(NP)``.

    By default the first child is the head, so every partial phrase is a left child.
    """
    partial = []
    for (_, _, label), children in tree.rules(tags):
        if len(children) > 2:
            head = find_head(label, [child.label for child in children])
            partial += [Span(first, last, f"({label})") for first, last, _ in growth(children, head)[:-1]]
    return Tree(len(tree), sorted(tree.phrases + partial, key=lambda phrase: (phrase.first, -phrase.last)))


def growth(children: Sequence[Span], head: int) -> list[tuple[int, int, int]]:
    """The first and last word of a head child as it takes each sibling, with that sibling's index."""
    grown = [(children[head].first, children[at].last, at) for at in range(head + 1, len(children))]
    return grown + [(children[at].first, children[-1].last, at) for at in reversed(range(head))]


def debinarize(tree: Tree) -> Tree:
    """Undo `binarize`."""
    return Tree(len(tree), [phrase for phrase in tree.phrases if not is_partial(phrase.label)])


def is_partial(label: str) -> bool:
    return label.startswith("(")
