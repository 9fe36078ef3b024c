"""Write sentences back in the format that they came in."""

from collections.abc import Callable, Iterable

from structnlp.data.files import FilePath, open_output
from structnlp.data.formats import brackets, columns, tagged, treebank
from structnlp.data.formats.common import is_document_mark
from structnlp.data.sentence import Sentence, Source

_RANKING = ("# rank = ", "# probability = ")


def format_sentence(sentence: Sentence) -> str:
    """The sentence's own lines, with each annotation that is not None put in its place.

    Where those lines have no place for the answer, or there are none, phrases are written as brackets, heads as
    CoNLL-U and tags as columns. If the sentence has ``alternatives``, each is written in turn, after comments that
    give its rank and probability.
    """
    alternatives = sentence.alternatives
    write, is_note, source = _writer_for(sentence)
    if not alternatives:
        return write(sentence, source)
    return "".join(
        _ranked(write(answer, source), is_note, rank, answer.probability, rank == len(alternatives))
        for rank, answer in enumerate(alternatives, 1)
    )


def _writer_for(sentence: Sentence) -> tuple[Callable[..., str], Callable[[str], bool], Source | None]:
    """A format's `write` and `is_note`, and the sentence's source if it is in that format."""
    format = sentence.source.format if sentence.source else None
    if sentence.tree is not None:
        return brackets.write, brackets.is_note, sentence.source if format == "brackets" else None
    if format in treebank.FORMATS or sentence.heads is not None:
        return treebank.write, treebank.is_note, treebank.as_source(sentence)
    if format == "tagged" and sentence.confidence is None and not sentence.alternatives:
        return tagged.write, is_document_mark, sentence.source
    return columns.write, columns.is_note, sentence.source if format == "columns" else None


def _ranked(block: str, is_note: Callable[[str], bool], rank: int, probability: float | None, is_last: bool) -> str:
    """The block with its rank just above its rows. What stands between sentences is kept around all the answers."""
    lines = block.rstrip("\n").split("\n")
    rows = [index for index, line in enumerate(lines) if line and not is_note(line)]
    breaks = [index for index, line in enumerate(lines) if not line or is_document_mark(line)]
    start = 0 if rank == 1 else max((index + 1 for index in breaks if index < rows[0]), default=0)
    end = len(lines) if is_last else min((index for index in breaks if index > rows[-1]), default=len(lines))
    stale = _RANKING if rank == 1 else (*_RANKING, "# newdoc", "# newpar")
    notes = [line for line in lines[start : rows[0]] if not line.startswith(stale)]
    ranking = [f"# rank = {rank}", *([] if probability is None else [f"# probability = {probability:.6g}"])]
    return "\n".join([*notes, *ranking, *lines[rows[0] : end]]) + block[len(block.rstrip("\n")) :]


def write_sentences(sentences: Iterable[Sentence], path: FilePath | None = None, encoding: str | None = None) -> None:
    """Stream sentences to standard output, or to a file that appears only once it is whole."""
    write_texts(((sentence, format_sentence(sentence)) for sentence in sentences), path, encoding)


def write_texts(texts: Iterable[tuple[Sentence, str]], path: FilePath | None, encoding: str | None) -> None:
    """`write_sentences`, for sentences that come with their text."""
    encoding = encoding or "utf-8"
    with open_output(path, encoding) as stream:
        for sentence, text in texts:
            try:
                stream.write(text)
            except UnicodeEncodeError as error:
                character = error.object[error.start]
                raise sentence.error(f"the answer holds {character!r}, which {encoding} cannot write") from error
