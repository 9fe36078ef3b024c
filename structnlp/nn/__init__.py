"""Layers that score the parts of structures."""

from structnlp.nn.attention import Attended, ChainAttention, TreeAttention
from structnlp.nn.biaffine import ArcScorer, RelationScorer, SiblingScorer
from structnlp.nn.crf import CRF
from structnlp.nn.encoder import Encoding, LSTMEncoder
from structnlp.nn.latent import LatentStructure, LatentTree
from structnlp.nn.recurrent import BiLSTM
from structnlp.nn.risk import minimum_risk
from structnlp.nn.transformer import TransformerEncoder

__all__ = [
    "CRF",
    "ArcScorer",
    "Attended",
    "BiLSTM",
    "ChainAttention",
    "Encoding",
    "LSTMEncoder",
    "LatentStructure",
    "LatentTree",
    "RelationScorer",
    "SiblingScorer",
    "TransformerEncoder",
    "TreeAttention",
    "minimum_risk",
]
