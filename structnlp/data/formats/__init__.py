"""One module for each file format: ``read`` turns lines into sentences, and ``write`` turns a sentence into text."""
