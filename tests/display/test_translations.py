"""Pictures of translations and of links between words, read back from their markup."""

from xml.etree import ElementTree

import pytest
import torch
from test_pictures import NASTY, Markup, drawn, texts

import structnlp as sn
from structnlp.display.page import Figure
from structnlp.display.pictures import Pictures
from structnlp.display.translation import Phrase, draw_translation
from structnlp.structures.word_alignment import WordAlignment

PHRASES = [Phrase(range(1, 2), range(1)), Phrase(range(1), range(1, 2)), Phrase(range(2, 3), range(2, 4))]
LINKS = [(0, 1), (1, 0), (2, 3)]
TREE = [(0, 3, "S"), (0, 0, "NP"), (1, 3, "VP"), (2, 3, "ADVP"), (2, 3, "NP")]


def picture(source, target, tags=(), tree=()):
    return Pictures([Figure(draw_translation(source, target, PHRASES, LINKS, tags, tree), "")], 1, "")


@pytest.mark.parametrize("source", [["regnet", "es", "heute"], ["יורד", "גשם", "היום"]])
def test_each_link_joins_its_words_whichever_way_the_source_runs(source):
    target = ["it", "rains", "this", "day"]
    pictures = picture(source, target, ["PRP", "VBZ", "DT", "NN"], TREE)
    places, groups = texts(pictures), ElementTree.fromstring(pictures.svg()).findall("{*}g")
    lines = {group[0].text: group[1].get("d") for group in groups if "→" in group[0].text}
    found = {name: [int(end.split()[0]) for end in line[1:].split("L")] for name, line in lines.items()}
    assert found == {f"{source[i]} → {target[j]}": [places[source[i]][0], places[target[j]][0]] for i, j in LINKS}
    assert (places[source[0]] < places[source[2]]) == source[0].isascii()
    heights = [places[text][1] for text in ("S", "VP", "ADVP", "day", "NN", source[2])]
    assert heights == sorted(set(heights))
    assert {f"{source[1]}: 1", "it: 1", f"{source[2]}: 3", "this day: 3", "this day: ADVP"} < set(drawn(pictures))


def test_words_and_labels_stay_text():
    page = Markup(picture(NASTY[:3], NASTY[1:], NASTY[:4], [(0, 3, NASTY[0])]).html())
    assert not {"script", "img"} & page.tags and "onerror" not in page.attributes
    assert set(NASTY[:3]) <= set(page.data)


def test_a_word_alignment_is_a_grid_of_its_marginals():
    links = torch.tensor([[[0.01, 0.29, 0.7], [0.6, 0.38, 0.02]]]).log()
    pictures = sn.show(WordAlignment(links, backend="torch"), ["a", "b"], targets=["x", "y"])
    expected = {"a, y: 0.700": True, "b, (none): 0.600": True, "b, x: 0.380": False, "a, x: 0.290": False}
    assert drawn(pictures) == expected
