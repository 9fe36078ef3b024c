"""How each kind of distribution is drawn."""

from collections.abc import Callable
from functools import singledispatch
from typing import NamedTuple

from torch import Tensor

from structnlp.display.arcs import draw_arcs
from structnlp.display.bands import draw_bands
from structnlp.display.canvas import Canvas
from structnlp.display.grid import draw_grid, draw_links
from structnlp.display.parts import Part, Scene
from structnlp.display.tree import draw_tree
from structnlp.structures.alignment import MonotoneAlignment
from structnlp.structures.constituency import ConstituencyTree
from structnlp.structures.dependency import DependencyTree, ValenceTree
from structnlp.structures.pcfg import PCFG
from structnlp.structures.pruned import PrunedDependencyTree
from structnlp.structures.semi_markov import SemiMarkov
from structnlp.structures.sparse_pcfg import SparsePCFG
from structnlp.structures.spinal import SpinalTree
from structnlp.structures.structure import Structure
from structnlp.structures.word_alignment import WordAlignment


class View(NamedTuple):
    draw: Callable[[Scene], Canvas]
    has_labels: bool  # on the last axis of the marginals
    place: Callable[[int, Part], Part] = lambda row, part: part  # from a sentence's indices to those that `draw` takes
    targets: Callable[[], Tensor] | None = None  # the lengths of an alignment's other side
    merged: Callable[[Tensor], Tensor] = lambda values: values  # adds up the parts that are drawn as one


def drawn_part(distribution: Structure) -> str:
    return distribution.identifying_part or next(iter(distribution.scores))


@singledispatch
def view_of(distribution: Structure) -> View:
    """Tags, and any structure with no view of its own: a column for each value of one index, listing the others."""
    name = drawn_part(distribution)
    detailed = distribution.by_part(name)
    (_, *shape), key = detailed.scores[name].shape, detailed._key(name)
    has_labels = len(shape) > 1 and len(shape) - 1 not in key
    axis = key[0] if key else 0

    def place(row: int, part: Part) -> Part:
        at = part.at or (0,)
        others = [*map(str, at[:axis] + at[axis + 1 :]), *[part.label] * has_labels]
        return part._replace(at=(at[axis], at[axis]), label=", ".join(others) if others else "taken")

    def draw_by_index(scene: Scene) -> Canvas:
        count = max((part.at[0] + 1 for part in scene.parts), default=0)
        indices = (", ".join(str(at) if own == axis else "·" for own in range(len(shape))) for at in range(count))
        return draw_bands(Scene(scene.parts, [f"{name}[{index}]" for index in indices]))

    def draw(scene: Scene) -> Canvas:
        is_by_word = shape[axis : axis + 1] == [distribution.words]
        fits = is_by_word and all(part.at[0] < len(scene.words) for part in scene.parts)
        return draw_bands(scene) if fits else draw_by_index(scene)

    return View(draw, has_labels, place)


@view_of.register
def _segments(distribution: SemiMarkov) -> View:
    return View(draw_bands, True, lambda row, part: part._replace(at=(part.at[0], sum(part.at))))


@view_of.register
def _arcs(distribution: DependencyTree | ValenceTree) -> View:
    return View(draw_arcs, distribution.labelled)


@view_of.register
def _candidate_arcs(distribution: PrunedDependencyTree) -> View:
    heads = distribution.candidates.tolist()
    return View(
        draw_arcs, False, lambda row, part: part._replace(at=(heads[row][part.at[0]][part.at[1]], part.at[0] + 1))
    )


@view_of.register
def _adjunctions(distribution: SpinalTree) -> View:
    def by_arc(values: Tensor) -> Tensor:
        size = distribution.words + 1
        heads, _, modifiers = distribution.candidates[: len(values), :, :3].long().clamp(0, size - 1).unbind(-1)
        arcs = values.new_zeros(len(values), size * size).scatter_add_(1, heads * size + modifiers, values)
        return arcs.view(-1, size, size)

    return View(draw_arcs, False, merged=by_arc)


@view_of.register
def _constituents(distribution: ConstituencyTree | PCFG | SparsePCFG) -> View:
    return View(draw_tree, True)


@view_of.register
def _alignment(distribution: MonotoneAlignment) -> View:
    return View(draw_grid, False, targets=lambda: distribution.target_lengths)


@view_of.register
def _links(distribution: WordAlignment) -> View:
    def draw(scene: Scene) -> Canvas:
        return draw_links(scene._replace(targets=["(none)", *scene.targets]))

    return View(draw, False, targets=lambda: distribution.partner_lengths)
