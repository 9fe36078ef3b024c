"""A model's answers and their rivals, as a page of pictures."""

from collections.abc import Iterable, Iterator, Sequence

from structnlp.data import Sentence, open_output
from structnlp.data.files import FilePath
from structnlp.data.formats.common import MISSING
from structnlp.display.canvas import Canvas
from structnlp.display.page import Figure, document
from structnlp.display.pictures import THRESHOLD, check_threshold, show
from structnlp.structures.chain import LinearChain
from structnlp.tasks.constituency.bracketing import PLAIN, Bracketing
from structnlp.tasks.model import Model
from structnlp.tasks.tagging.codec import written_as
from structnlp.tasks.tagging.tagger import Tagger


def write_pictures(
    model: Model, sentences: Iterable[Sentence], path: FilePath | None = None, threshold: float = THRESHOLD
) -> None:
    """Stream a page with every sentence, in order, to standard output or to a file that appears once it is whole."""
    check_threshold(threshold)
    with open_output(path) as stream:
        stream.writelines(document(_figures(model, sentences, threshold), threshold, "structnlp"))


def _figures(model: Model, sentences: Iterable[Sentence], threshold: float) -> Iterator[Figure]:
    for sentence, figure in model.map_batches(lambda batch: _draw(model, batch, threshold), sentences):
        yield figure if sentence.words else Figure(Canvas(is_mirrored=False), "0 words")


def _draw(model: Model, sentences: Sequence[Sentence], threshold: float) -> list[Figure]:
    distribution, read, labels = model.analyse(sentences)
    chosen = model.choose(distribution)
    tags = relations = phrases = None
    if not isinstance(model, Tagger):
        answers = read(chosen, False)
        tags, relations = _known([each.tags for each in answers]), _known([each.relations for each in answers])
        phrases = [each.tree.phrases for each in answers if each.tree is not None] or None
    elif isinstance(distribution, LinearChain):
        labels = [written_as(label, model.scheme) for label in labels]
    if isinstance(distribution, Bracketing):
        labels = ["" if kind == PLAIN else label for kind, label in enumerate(labels)]
    return show(
        distribution,
        [sentence.words for sentence in sentences],
        labels or None,
        structure=chosen,
        tags=tags,
        relations=relations,
        phrases=phrases,
        threshold=threshold,
    ).figures


def _known(rows: list[list[str] | None]) -> list[list[str]] | None:
    """None if the model gives no such labels."""
    return [["" if label == MISSING else label for label in row or []] for row in rows] if all(rows) else None
