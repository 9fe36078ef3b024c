import pytest

from structnlp.data import Vocabulary
from structnlp.errors import InputError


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


def test_saving_and_loading(tmp_path):
    vocabulary, path = Vocabulary(["?", "é", '"\n', "\u2028"], "?"), tmp_path / "words.json"
    vocabulary.save(path)
    assert Vocabulary.load(path) == vocabulary
    path.write_text("[1]")
    with pytest.raises(InputError, match=r"words\.json: cannot be read as a vocabulary"):
        Vocabulary.load(path)
