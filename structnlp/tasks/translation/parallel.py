"""What models of parallel text share: the files that they read and write, and their scores."""

from collections.abc import Iterable, Iterator
from dataclasses import replace

from structnlp.data import Sentence, read_lines_of_words, read_pairs
from structnlp.data.files import FilePath, Files
from structnlp.data.formats.translations import answer_lines, format_target_tree, format_translation
from structnlp.data.parallel import trainable_pairs
from structnlp.data.writer import write_texts
from structnlp.errors import InputError
from structnlp.tasks.model import Model, Reading
from structnlp.tasks.translation.metrics import BleuCounts


class ParallelModel(Model):
    """A model that learns from pairs of sentences."""

    gold = None
    sample = "sample-parallel"

    @classmethod
    def read(cls, path: Files, reading: Reading) -> Iterator[Sentence]:
        """Training skips the pairs that are empty, too long or very unequal. Otherwise every line counts."""
        _refuse_options(reading)
        if reading.purpose == "train":
            return iter(trainable_pairs(read_pairs(path, reading.encoding), cls.max_words))
        return read_pairs(path, reading.encoding, cls.max_words)


class TranslatingModel(ParallelModel):
    """Answers a sentence with a ``target``, and is scored by BLEU."""

    monitor = "bleu"

    @classmethod
    def read(cls, path: Files, reading: Reading) -> Iterator[Sentence]:
        if reading.purpose != "predict":
            return super().read(path, reading)
        _refuse_options(reading)
        if isinstance(path, list | tuple):
            pairs = super().read(path, reading)
            return (replace(pair, target=None, links=None, possible_links=None) for pair in pairs)
        return read_lines_of_words(path, reading.encoding, cls.max_words)  # type: ignore[arg-type]

    def write(self, answers: Iterable[Sentence], path: FilePath | None, encoding: str | None) -> None:
        write_texts(answer_lines(answers, format_translation), path, encoding)

    def write_trees(self, answers: Iterable[Sentence], path: FilePath | None, encoding: str | None) -> None:
        """`write`, with each translation's tree in Penn brackets."""
        write_texts(answer_lines(answers, format_target_tree), path, encoding)

    def compare(self, gold: Sentence, predicted: Sentence) -> BleuCounts:
        return BleuCounts.compare(gold, predicted)


def _refuse_options(reading: Reading) -> None:
    if reading.format not in (None, "auto", "text"):
        raise InputError(f"format is {reading.format!r}; parallel text is always plain text")
    if reading.label is not None:
        raise InputError(f"label is {reading.label!r}; parallel text has no columns to choose from")
