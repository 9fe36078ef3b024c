"""The encoder that a run's ``encoder`` settings describe."""

from collections.abc import Mapping, Sequence
from typing import Any, Self

from structnlp.data import Sentence, Vocabulary
from structnlp.nn import LSTMEncoder, pretrained
from structnlp.nn.transformer import TransformerEncoder
from structnlp.tasks.model import Model, Survey

_UNKNOWN = "<unknown>"


def is_transformer(encoder: Mapping[str, Any]) -> bool:
    return "name" in encoder


def survey_encoder(sentences: Sequence[Sentence], settings: Mapping[str, Any]) -> Survey:
    """The encoder's vocabularies, and all of a model's ``settings`` with the encoder's made ready to store.

    Words are in lower case. A word or character seen only once is unknown, which trains the unknown entry.
    """
    encoder = settings["encoder"]
    if is_transformer(encoder):
        return {}, {**settings, "encoder": {**encoder, **pretrained.describe(encoder["name"])}}
    tokens = [word for sentence in sentences for word in sentence.words]
    vocabularies = {
        "words": Vocabulary.build(map(str.lower, tokens), min_count=2, unknown=_UNKNOWN),
        "characters": Vocabulary.build("".join(tokens), min_count=2, unknown=_UNKNOWN),
    }
    return vocabularies, dict(settings)


class NeuralModel(Model):
    """A model whose ``encoder`` turns lists of words into an `Encoding`."""

    encoder: LSTMEncoder | TransformerEncoder

    def set_encoder(self, vocabularies: Mapping[str, Vocabulary], settings: Mapping[str, Any]) -> None:
        if is_transformer(settings):
            self.encoder = TransformerEncoder(**settings)
        else:
            self.encoder = LSTMEncoder(vocabularies["words"], vocabularies["characters"], **settings)

    def initialize(self, sentences: Sequence[Sentence], start: Self | None) -> None:
        if start is None and isinstance(self.encoder, TransformerEncoder):
            self.encoder.load_pretrained()
        super().initialize(sentences, start)
