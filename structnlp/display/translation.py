"""A translation under its tree, with the source beneath it, the phrases of both, and the links between their words."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

from structnlp.display.bands import columns_for_spans, stack_boxes
from structnlp.display.canvas import Canvas
from structnlp.display.parts import Part, Scene, Unweighed
from structnlp.display.text import runs_leftward, shortened
from structnlp.display.tree import draw_constituents

LEGEND = (
    "Each translation stands above its source. Two boxes with the same number are a phrase pair, and a line links"
    " a word to its translation."
)
_LINKS_HEIGHT = 56


class Phrase(NamedTuple):
    source: range
    target: range


def draw_translation(
    source: Sequence[str],
    target: Sequence[str],
    phrases: Sequence[Phrase],
    links: Iterable[tuple[int, int]],
    tags: Sequence[str] = (),
    tree: Sequence[tuple[int, int, str]] = (),
) -> Canvas:
    """A link is (source word, target word), and ``tree`` holds (first word, last word, label) in bracket order."""
    canvas, places = Canvas(runs_leftward(target)), range(len(source))
    if runs_leftward(source) != canvas.is_mirrored:
        places = places[::-1]
    above = _boxes(phrase.target for phrase in phrases)
    below = _boxes(sorted(places[word] for word in phrase.source) for phrase in phrases)
    constituents = Scene([Unweighed.of(*phrase) for phrase in reversed(tree)], target, tags)
    upper = columns_for_spans(constituents._replace(parts=constituents.parts + above))
    lower = columns_for_spans(Scene(below, [source[word] for word in places]))
    for columns in (upper, lower) if target else ():
        columns.stretch(max(upper.edges[-1], lower.edges[-1]))

    top = stack_boxes(canvas, upper, above, draw_constituents(canvas, upper, constituents), range(len(target))) - 3
    bottom = top + _LINKS_HEIGHT
    for own, other in links:
        with canvas.group(f"{shortened(source[own])} → {shortened(target[other])}"):
            ends = [(lower.centre(places[own]), bottom), (upper.centre(other), top)]
            canvas.line(Unweighed.of(own, other, ""), "M{}L{}", ends)
    lower.draw(canvas, stack_boxes(canvas, lower, below, bottom, range(len(source))) - 3)
    return canvas


def _boxes(spans: Iterable[Sequence[int]]) -> list[Part]:
    return [Unweighed.of(span[0], span[-1], str(number)) for number, span in enumerate(spans, 1) if span]
