"""Recurrences for projective dependency trees. Spans run over words i to j, and hold:

- ``right``: word i with all its descendants on the right; ``left``: word j with all its descendants on the left;
- ``to_right``: the arc from i to j with all that lies between them; ``to_left``: the same for the arc from j to i;
- ``inner``: the right half of i beside the left half of j.
"""

from __future__ import annotations

from structnlp.chart import Array, Chart, Index, Weight, recurrence

_SPANS = ("inner", "to_right", "to_left", "right", "left")


def arc_scores(chart: Chart, n: Index, labelled: bool) -> Array:
    """Declare ``arcs[head, dependent]``, summed over labels if it has them."""
    if not labelled:
        return chart.scores("arcs", n + 1, n + 1, key=1)
    labels = chart.size("labels")
    arcs, any_label = chart.scores("arcs", n + 1, n + 1, labels, key=1), chart.table("any_label", n + 1, n + 1)
    for h in chart.each("h", n + 1):
        for d in chart.each("d", 1, n + 1):
            for direction in (h < d, h > d):
                with chart.when(direction):
                    any_label[h, d] = chart.sum(arcs[h, d, x] for x in chart.each("label", labels))
    return any_label


@recurrence
def eisner(chart: Chart, labelled: bool = False, single_root: bool = False) -> Weight:
    """First order (Eisner 1996): O(N³) time and O(N²) space."""
    n = chart.length("n")
    arcs = arc_scores(chart, n, labelled)
    # A single root stays outside the spans and takes its one dependent last, so that position i is word i + 1.
    skip = int(single_root)
    size = n + 1 - skip
    inner, to_right, to_left, right, left = (chart.span_table(name, size) for name in _SPANS)

    for i in chart.each("i", size):
        right[i, i] = left[i, i] = chart.one
    for i, j in chart.spans(size):
        inner[i, j] = chart.sum(right[i, k] * left[k + 1, j] for k in chart.each("k", i, j))
        to_right[i, j] = inner[i, j] * arcs[i + skip, j + skip]
        to_left[i, j] = inner[i, j] * arcs[j + skip, i + skip].where(i + skip >= 1)
        right[i, j] = chart.sum(to_right[i, k] * right[k, j] for k in chart.each("k", i + 1, j + 1))
        left[i, j] = chart.sum(left[i, k] * to_left[k, j] for k in chart.each("k", i, j))
    if single_root:
        return chart.sum(left[0, k] * right[k, n - 1] * arcs[0, k + 1] for k in chart.each("k", n))
    return right[0, n]


@recurrence
def second_order(
    chart: Chart,
    labelled: bool = False,
    single_root: bool = False,
    has_siblings: bool = False,
    has_grandparents: bool = False,
) -> Weight:
    """Adjacent siblings (McDonald and Pereira 2006) in O(N³), and grandparents (Koo and Collins 2010) in O(N⁴).

    Position i is word i + 1. With grandparents each span has a last index, the head of the word that heads it.
    """
    n = chart.length("n")
    arcs = arc_scores(chart, n, labelled)
    siblings = chart.scores("siblings", n + 1, n + 1, n + 1) if has_siblings else None
    grandparents = chart.scores("grandparents", n + 1, n + 1, n + 1) if has_grandparents else None
    inner, to_right, to_left, right, left = (chart.span_table(name, n, *[n + 1] * has_grandparents) for name in _SPANS)

    def under(head: Index | int) -> list[Index | int]:
        return [head] * has_grandparents

    def after(h: Index | int, s: Index | int, d: Index) -> Weight:
        return siblings[h, s, d] if siblings else chart.one

    def arc(g: Index | int, h: Index, d: Index, low: Index, high: Index) -> Weight:
        if not grandparents:
            return arcs[h, d]
        return arcs[h, d] * (grandparents[g, h, d].where(low > g) + grandparents[g, h, d].where(high < g))

    for i in chart.each("i", n):
        for g in chart.each("g", n + 1) if has_grandparents else [0]:
            right[i, i, *under(g)] = left[i, i, *under(g)] = chart.one
    for i, j in chart.spans(n):
        for g in chart.each("g", n + 1) if has_grandparents else [0]:
            own, of_i, of_j = under(g), under(i + 1), under(j + 1)
            inner[i, j, *own] = chart.sum(right[i, k, *own] * left[k + 1, j, *own] for k in chart.each("k", i, j))
            later = chart.sum(
                to_right[i, s, *own] * inner[s, j, *of_i] * after(i + 1, s + 1, j + 1)
                for s in chart.each("s", i + 1, j)
            )
            first = left[i + 1, j, *of_i] * after(i + 1, i + 1, j + 1)
            to_right[i, j, *own] = (first + later) * arc(g, i + 1, j + 1, i + 1, j + 1)
            later = chart.sum(
                inner[i, s, *of_j] * to_left[s, j, *own] * after(j + 1, s + 1, i + 1) for s in chart.each("s", i + 1, j)
            )
            first = right[i, j - 1, *of_j] * after(j + 1, j + 1, i + 1)
            to_left[i, j, *own] = (first + later) * arc(g, j + 1, i + 1, i + 1, j + 1)
            right[i, j, *own] = chart.sum(
                to_right[i, k, *own] * right[k, j, *of_i] for k in chart.each("k", i + 1, j + 1)
            )
            left[i, j, *own] = chart.sum(left[i, k, *of_j] * to_left[k, j, *own] for k in chart.each("k", i, j))

    rooted = chart.table("rooted", n)  # the arc from the root to k, with all that lies left of k
    for k in chart.each("k", n) if single_root else chart.steps("k", n):
        ways = left[0, k, *under(0)] * after(0, 0, k + 1)
        if not single_root:
            ways += chart.sum(rooted[s] * inner[s, k, *under(0)] * after(0, s + 1, k + 1) for s in chart.each("s", k))
        rooted[k] = ways * arcs[0, k + 1] * (grandparents[0, 0, k + 1] if grandparents else chart.one)
    return chart.sum(rooted[k] * right[k, n - 1, *under(0)] for k in chart.each("k", n))


@recurrence
def valence(chart: Chart) -> Weight:
    """The dependency model with valence (Klein and Manning 2004), in O(N³). Position i is word i + 1.

    A half is ``ready`` once its head has chosen to go on, and ``right`` or ``left`` once it has stopped.
    """
    n = chart.length("n")
    arcs, decisions = arc_scores(chart, n, labelled=False), chart.scores("decisions", n, 2, 2, 2)
    to_right, to_left, right, left, open_right, open_left, ready_right, ready_left = (
        chart.span_table(name, n) for name in (*_SPANS[1:], "open_right", "open_left", "ready_right", "ready_left")
    )

    for i in chart.each("i", n):
        ready_left[i, i], left[i, i] = decisions[i, 0, 0, 0], decisions[i, 0, 0, 1]
        ready_right[i, i], right[i, i] = decisions[i, 1, 0, 0], decisions[i, 1, 0, 1]
    for i, j in chart.spans(n):
        to_right[i, j] = (
            chart.sum(ready_right[i, k] * left[k + 1, j] for k in chart.each("k", i, j)) * arcs[i + 1, j + 1]
        )
        to_left[i, j] = (
            chart.sum(right[i, k] * ready_left[k + 1, j] for k in chart.each("k", i, j)) * arcs[j + 1, i + 1]
        )
        open_right[i, j] = chart.sum(to_right[i, k] * right[k, j] for k in chart.each("k", i + 1, j + 1))
        open_left[i, j] = chart.sum(left[i, k] * to_left[k, j] for k in chart.each("k", i, j))
        ready_left[i, j], left[i, j] = (open_left[i, j] * decisions[j, 0, 1, stop] for stop in (0, 1))
        ready_right[i, j], right[i, j] = (open_right[i, j] * decisions[i, 1, 1, stop] for stop in (0, 1))
    return chart.sum(left[0, k] * right[k, n - 1] * arcs[0, k + 1] for k in chart.each("k", n))
