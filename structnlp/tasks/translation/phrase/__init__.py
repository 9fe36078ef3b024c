"""Phrase-based translation by stack decoding."""
