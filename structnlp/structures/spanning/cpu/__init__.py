"""The CPU kernels. Their tables are float64 and indexed ``[dependent, head]``, so a word's options are one row."""
