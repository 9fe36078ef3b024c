"""Write sentences back in the format that they came in."""

from collections.abc import Iterable

from structnlp.data.files import FilePath, open_output
from structnlp.data.formats import columns, tagged, treebank
from structnlp.data.sentence import Sentence


def format_sentence(sentence: Sentence) -> str:
    """The sentence's own lines, with each annotation that is not None put in its place.

    Where those lines have no place for the answer, or there are none, a tree is written as CoNLL-U and tags as columns.
    """
    source = sentence.source
    if source and source.format in ("conllu", "conllx"):
        return treebank.write(sentence, source)
    if sentence.heads is not None:
        return treebank.write(sentence, None)
    if source and source.format == "tagged" and sentence.confidence is None:
        return tagged.write(sentence, source)
    return columns.write(sentence, source if source and source.format == "columns" else None)


def write_sentences(sentences: Iterable[Sentence], path: FilePath | None = None, encoding: str | None = None) -> None:
    """Stream sentences to standard output, or to a file that appears only once it is whole."""
    encoding = encoding or "utf-8"
    with open_output(path, encoding) as stream:
        for sentence in sentences:
            try:
                stream.write(format_sentence(sentence))
            except UnicodeEncodeError as error:
                character = error.object[error.start]
                raise sentence.error(f"the answer holds {character!r}, which {encoding} cannot write") from error
