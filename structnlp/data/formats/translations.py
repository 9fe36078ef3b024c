"""Answers to parallel text: one line for each line of the input, or numbered lines for the k best."""

from collections.abc import Callable, Iterable, Iterator

from structnlp.data.formats.brackets import bracketed, escape
from structnlp.data.formats.common import format_confidences
from structnlp.data.sentence import Sentence


def format_translation(answer: Sentence) -> str:
    """The target's words and, after a tab, any confidences."""
    words = " ".join(answer.target or ())
    return f"{words}\t{' '.join(format_confidences(answer.confidence))}" if answer.confidence else words


def format_target_tree(answer: Sentence) -> str:
    if not answer.target:
        return ""
    if answer.tree is None:
        raise answer.error("the model gives no tree of its translation; leave out --trees")
    return bracketed(answer.tree, answer.tags, map(escape, answer.target))


def answer_lines(answers: Iterable[Sentence], format: Callable[[Sentence], str]) -> Iterator[tuple[Sentence, str]]:
    """Each answer and its text. Alternatives are written as Moses does: ``LINE ||| answer ||| score``, from line 0."""
    for number, answer in enumerate(answers):
        if answer.alternatives is None:
            yield answer, format(answer) + "\n"
        else:
            ranked = answer.alternatives or [answer]
            yield answer, "".join(f"{number} ||| {format(each)} ||| {_score(each):.6g}\n" for each in ranked)


def _score(answer: Sentence) -> float:
    return (answer.probability if answer.score is None else answer.score) or 0.0
