"""Layers that score the parts of structures."""

from structnlp.nn.biaffine import ArcScorer, RelationScorer
from structnlp.nn.crf import CRF
from structnlp.nn.encoder import Encoding, LSTMEncoder
from structnlp.nn.recurrent import BiLSTM

__all__ = ["CRF", "ArcScorer", "BiLSTM", "Encoding", "LSTMEncoder", "RelationScorer"]
