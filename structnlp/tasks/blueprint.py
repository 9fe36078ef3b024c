"""Everything about a model except its weights, as plain data."""

import json
import os
import pkgutil
import sys
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Self

from structnlp.data import Sentence, Vocabulary
from structnlp.errors import InputError
from structnlp.tasks.model import Model

# A fixed table, so that a stored model can name no other code.
MODELS = {
    "tagging/neural": "tagging.neural:NeuralTagger",
    "tagging/linear": "tagging.linear:LinearTagger",
    "tagging/hmm": "tagging.hmm:HMMTagger",
    "tagging/semi-markov": "tagging.segments:SegmentTagger",
    "dependency/neural": "dependency.neural:NeuralParser",
    "dependency/linear": "dependency.linear:LinearParser",
    "constituency/neural": "constituency.neural:NeuralConstituencyParser",
    "constituency/pcfg": "constituency.pcfg:TreebankParser",
    "constituency/lexicalized": "constituency.lexicalized:LexicalizedParser",
    "constituency/latent": "constituency.latent:LatentParser",
    "constituency/spinal": "constituency.spinal.parser:SpinalParser",
    "induction/hmm": "induction.hmm:HMMInducer",
    "induction/feature-hmm": "induction.feature_hmm:FeatureHMMInducer",
    "induction/dmv": "induction.dmv:DMVInducer",
    "induction/pcfg": "induction.pcfg:PCFGInducer",
    "induction/segments": "induction.segments:Segmenter",
    "translation/align": "translation.aligner:Aligner",
    "translation/phrase": "translation.phrase.translator:PhraseTranslator",
    "translation/syntax": "translation.syntax.translator:SyntaxTranslator",
}
_OWN_CLASS, _OWN_FEATURES = "_target_", "feature_function"

Code = Callable[..., Any]


def code_name(settings: Mapping[str, Any]) -> str | None:
    """The name of the user's model class or feature function, if the settings have one."""
    return settings.get(_OWN_CLASS) or settings.get(_OWN_FEATURES)


def import_code(name: str | None) -> Code | None:
    """Only for a name that the user has typed, never for one that a stored model holds."""
    if name and os.getcwd() not in sys.path:  # as under `python -m`, but last, so that it hides no installed package
        sys.path.append(os.getcwd())
    try:
        code = pkgutil.resolve_name(name) if name else None
    except (ImportError, AttributeError, ValueError) as error:
        raise InputError(f"{name} cannot be imported: {error}; is it in the working folder or PYTHONPATH?") from error
    if name and not callable(code):
        raise InputError(f"{name} is {code!r:.60}; expected a class or a function")
    return code


def model_class(experiment: str, settings: Mapping[str, Any], code: Code | None) -> type[Model]:
    if not settings.get(_OWN_CLASS):
        return pkgutil.resolve_name(f"structnlp.tasks.{MODELS[experiment]}")
    if not (isinstance(code, type) and issubclass(code, Model)):
        raise InputError(f"the model's class is given as {code!r:.60}; expected a subclass of structnlp.tasks.Model")
    return code


@dataclass(frozen=True)
class Blueprint:
    experiment: str  # one of MODELS
    settings: dict[str, Any]  # the keyword arguments of its constructor
    vocabularies: dict[str, Vocabulary]
    label: str | int | None  # the column that tags were read from, and are written to
    code: Code | None = None  # what `code_name` stands for; it is not stored

    @classmethod
    def survey(
        cls, experiment: str, asked: Mapping[str, Any], sentences: Sequence[Sentence], label: str | int | None
    ) -> Self:
        """For a new model with the ``asked`` settings, which are a run's own and so may name code."""
        code, own_class = import_code(code_name(asked)), {name: asked[name] for name in [_OWN_CLASS] if name in asked}
        given = {name: value for name, value in asked.items() if name != _OWN_CLASS}
        vocabularies, settings = model_class(experiment, asked, code).survey(sentences, given)
        if own_class:
            try:
                settings = json.loads(json.dumps(settings))  # the constructor gets now what it will get on loading
            except TypeError as error:
                raise InputError(f"the settings from {asked[_OWN_CLASS]}.survey cannot be stored: {error}") from error
        return cls(experiment, settings | own_class, vocabularies, label, code)

    def build(self) -> Model:
        """A model with fresh weights."""
        arguments = {name: value for name, value in self.settings.items() if name != _OWN_CLASS}
        if arguments.get(_OWN_FEATURES):
            arguments[_OWN_FEATURES] = self.code
        return model_class(self.experiment, self.settings, self.code)(self.vocabularies, **arguments)
