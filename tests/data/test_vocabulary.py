import pytest

from structnlp.data import Vocabulary


def test_reserved_items_come_first_and_rare_ones_are_unknown():
    vocabulary = Vocabulary.build("cbbaacccz??", min_count=2, reserved=["pad"], unknown="?")
    assert list(vocabulary) == ["pad", "?", "c", "a", "b"]
    assert vocabulary.encode("azc") == [3, 1, 2]
    assert vocabulary.decode([3, 1]) == ["a", "?"]
    assert "z" not in vocabulary


def test_without_an_unknown_item_a_new_string_raises():
    with pytest.raises(KeyError, match="z"):
        Vocabulary("ab").encode("z")


def test_repeated_items_are_refused():
    with pytest.raises(ValueError, match="'a' more than once"):
        Vocabulary("aba")
