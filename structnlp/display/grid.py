"""Alignments: a row for each source word, and a column for each target word."""

import math

from structnlp.display.canvas import Canvas
from structnlp.display.parts import Part, Scene
from structnlp.display.text import runs_leftward, shortened

_CELL, _SIZE = 24, 13
_MOVES = (("pair", 1, 1), ("source only", 1, 0), ("target only", 0, 1))
_SLANT = (math.cos(math.pi / 4), -math.sin(math.pi / 4))


def draw_grid(scene: Scene) -> Canvas:
    """Lines show the moves ``(i, j, move)``, and a shaded cell a pair. Row and column 0 stand before any word."""
    canvas = _frame(scene, -_CELL / 2)
    for part in reversed(scene.parts):  # the chosen path goes on top
        _draw_move(canvas, scene, part)
    return canvas


def draw_links(scene: Scene) -> Canvas:
    """A box for each link ``(source word, target word)``, with both counted from 0."""
    canvas = _frame(scene, _CELL / 2)
    for part in scene.parts:
        (i, j), half = part.at, _CELL / 2 - 1
        with canvas.group(part.tooltip(f"{shortened(scene.words[i])}, {shortened(scene.targets[j])}")):
            canvas.box(part, (j + 1) * _CELL - half, (j + 1) * _CELL + half, (i + 1) * _CELL - half, "", 2 * half)
    return canvas


def _frame(scene: Scene, edge: float) -> Canvas:
    """The words and the lines between them, which begin at ``edge``. Word 1 is centred one cell from 0."""
    canvas = Canvas(runs_leftward(scene.targets))
    right, bottom = ((len(side) + 0.5) * _CELL for side in (scene.targets, scene.words))
    rows = [(x, (i + 0.5) * _CELL) for i in range(len(scene.words) + 1) for x in (edge, right)]
    columns = [((j + 0.5) * _CELL, y) for j in range(len(scene.targets) + 1) for y in (edge, bottom)]
    canvas.rules(rows + columns, 0.15)
    for i, word in enumerate(scene.words, 1):
        canvas.word(edge - _CELL * 0.2, i * _CELL, word, _SIZE, end=(-1, 0))
    for j, word in enumerate(scene.targets, 1):
        canvas.word(j * _CELL, edge - _CELL * 0.2, word, _SIZE, end=_SLANT)
    return canvas


def _draw_move(canvas: Canvas, scene: Scene, part: Part) -> None:
    i, j, move = part.at
    name, down, across = _MOVES[move]
    source, target = (shortened(side[at - 1]) if at else "start" for side, at in ((scene.words, i), (scene.targets, j)))
    with canvas.group(part.tooltip(f"{source}, {target} ({name})")):
        if down and across:
            canvas.square(part, j * _CELL, i * _CELL, _CELL - 2)
        canvas.line(part, "M{}L{}", [((j - across) * _CELL, (i - down) * _CELL), (j * _CELL, i * _CELL)])
