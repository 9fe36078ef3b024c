"""Beam search: approximate decoding for chains, and for models in which each choice sees all earlier ones."""

from structnlp.search.autoregressive import beam_search, reorder_tensors
from structnlp.search.beam import Beam
from structnlp.search.chain import chain_beam_search

__all__ = ["Beam", "beam_search", "chain_beam_search", "reorder_tensors"]
