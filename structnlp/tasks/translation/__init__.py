"""Word alignment, and the translators that are built on it."""
