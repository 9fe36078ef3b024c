"""Everything about a model except its weights, as plain data."""

from dataclasses import dataclass
from typing import Any

from structnlp.data import Vocabulary
from structnlp.tasks.dependency.neural import NeuralParser
from structnlp.tasks.model import Model
from structnlp.tasks.tagging.neural import NeuralTagger

# A fixed table, so that a stored model can name no other code.
MODELS: dict[str, type[Model]] = {"tagging/neural": NeuralTagger, "dependency/neural": NeuralParser}


@dataclass(frozen=True)
class Blueprint:
    experiment: str  # one of MODELS
    settings: dict[str, Any]  # the keyword arguments of its constructor
    vocabularies: dict[str, Vocabulary]
    label: str | int | None  # the column that tags were read from, and are written to

    def build(self) -> Model:
        """A model with fresh weights."""
        return MODELS[self.experiment](self.vocabularies, **self.settings)
