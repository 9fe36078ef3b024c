"""The encoder that a run's ``encoder`` settings describe."""

from collections.abc import Mapping, Sequence
from typing import Any

from structnlp.data import Sentence, Vocabulary
from structnlp.nn import LSTMEncoder
from structnlp.tasks.model import Model, Survey

_UNKNOWN = "<unknown>"


def survey_encoder(sentences: Sequence[Sentence], settings: Mapping[str, Any]) -> Survey:
    """The encoder's vocabularies, and all of a model's ``settings`` with the encoder's made ready to store.

    Words are in lower case. A word or character seen only once is unknown, which trains the unknown entry.
    """
    tokens = [word for sentence in sentences for word in sentence.words]
    vocabularies = {
        "words": Vocabulary.build(map(str.lower, tokens), min_count=2, unknown=_UNKNOWN),
        "characters": Vocabulary.build("".join(tokens), min_count=2, unknown=_UNKNOWN),
    }
    return vocabularies, dict(settings)


class NeuralModel(Model):
    """A model whose ``encoder`` turns lists of words into an `Encoding`."""

    def set_encoder(self, vocabularies: Mapping[str, Vocabulary], settings: Mapping[str, Any]) -> None:
        self.encoder = LSTMEncoder(vocabularies["words"], vocabularies["characters"], **settings)
