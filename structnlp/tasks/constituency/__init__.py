"""Constituency parsing: a tree of labelled phrases over the words and their tags."""
