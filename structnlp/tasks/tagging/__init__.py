"""One tag for each word: parts of speech, chunks, entities."""
