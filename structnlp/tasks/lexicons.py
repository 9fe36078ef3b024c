"""The vocabularies that the LSTM encoder reads words with."""

from collections.abc import Sequence

from structnlp.data import Sentence, Vocabulary

_UNKNOWN = "<unknown>"


def encoder_vocabularies(sentences: Sequence[Sentence]) -> dict[str, Vocabulary]:
    """``words`` in lower case, and ``characters``. One seen only once is unknown, which trains the unknown entry."""
    tokens = [word for sentence in sentences for word in sentence.words]
    return {
        "words": Vocabulary.build(map(str.lower, tokens), min_count=2, unknown=_UNKNOWN),
        "characters": Vocabulary.build("".join(tokens), min_count=2, unknown=_UNKNOWN),
    }
