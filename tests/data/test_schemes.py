from itertools import pairwise, product

import pytest

from structnlp.schemes import allows_end, allows_start, allows_transition, convert_tags, detect_scheme, spans_from_tags

SAME_SPANS = {
    "IOB1": ["I-a-b", "I-a-b", "B-a-b", "O", "I-c", "I-d"],
    "IOB2": ["B-a-b", "I-a-b", "B-a-b", "O", "B-c", "B-d"],
    "BIOES": ["B-a-b", "E-a-b", "S-a-b", "O", "S-c", "S-d"],
}


@pytest.mark.parametrize("scheme", SAME_SPANS)
def test_detection_spans_and_conversion(scheme):
    tags = SAME_SPANS[scheme]
    assert detect_scheme([tags]) == scheme
    assert spans_from_tags(tags) == [(0, 1, "a-b"), (2, 2, "a-b"), (4, 4, "c"), (5, 5, "d")]
    assert {target: convert_tags(tags, target) for target in SAME_SPANS} == SAME_SPANS


@pytest.mark.parametrize(
    ("corpus", "scheme"),
    [
        ([["NOUN", "B-X"]], None),
        ([["O", "O"]], None),
        ([["S", "E", "O"]], None),
        ([["B", "I", "O"]], "IOB2"),
        ([["B-X"], ["B-X", "I-X"], ["I-X"]], "IOB2"),
        ([["B-X", "L-X", "U-X"]], "BIOES"),
    ],
)
def test_detection(corpus, scheme):
    assert detect_scheme(corpus) == scheme


@pytest.mark.parametrize("scheme", SAME_SPANS)
def test_a_scheme_allows_exactly_the_sequences_that_it_writes(scheme):
    tag_set = ["O", *(f"{prefix}-{label}" for prefix in "BIES" for label in "xy")]
    for length in (1, 2, 3):
        for tags in map(list, product(tag_set, repeat=length)):
            steps = all(allows_transition(scheme, *pair) for pair in pairwise(tags))
            allowed = allows_start(scheme, tags[0]) and steps and allows_end(scheme, tags[-1])
            assert allowed == (convert_tags(tags, scheme) == tags), tags


def test_unknown_names_are_refused():
    assert convert_tags(["I-X"], "bio") == ["B-X"]
    with pytest.raises(ValueError, match="scheme is 'IOX'; expected one of IOB1"):
        convert_tags(["O"], "IOX")
    with pytest.raises(ValueError, match="tag 'NOUN' marks no span"):
        spans_from_tags(["NOUN"])
