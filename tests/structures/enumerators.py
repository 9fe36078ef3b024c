"""Every shipped structure by brute force, straight from its definition."""

from functools import cache
from itertools import groupby, pairwise, product

import torch

from structnlp.testing import Enumerator


class Chains(Enumerator):
    def __init__(self, tags=3, by_position=False, edges=(), words=4):
        self.tags, self.edges, self.words = tags, edges, words
        self.shared = {} if by_position else {"transitions": 2, "start": 1, "end": 1}

    def shapes(self, words):
        edges = dict.fromkeys(self.edges, (self.tags,))
        return {"emissions": (words, self.tags), "transitions": (max(words - 1, 0), self.tags, self.tags), **edges}

    def structures(self, length):
        for tags in product(range(self.tags), repeat=length):
            parts = [("emissions", t, tag) for t, tag in enumerate(tags)]
            parts += [("transitions", t, *pair) for t, pair in enumerate(pairwise(tags))]
            parts += [(edge, tags[0 if edge == "start" else -1]) for edge in self.edges if tags]
            yield tags, parts


class Segmentations(Enumerator):
    def __init__(self, widths=3, labels=2, shared=True):
        self.widths, self.labels, self.shared = widths, labels, {"transitions": 1} if shared else {}

    def shapes(self, words):
        return {"segments": (words, self.widths, self.labels), "transitions": (self.labels, self.labels)}

    def cuts(self, start, stop):
        if start == stop:
            yield []
        for width, label in product(range(1, min(self.widths, stop - start) + 1), range(self.labels)):
            for rest in self.cuts(start + width, stop):
                yield [(start, width, label), *rest]

    def structures(self, length):
        for cut in self.cuts(0, length):
            rows = [row for _, width, label in cut for row in [(width, label), *[(-1, -1)] * (width - 1)]]
            parts = [("segments", start, width - 1, label) for start, width, label in cut]
            yield rows, parts + [("transitions", first[2], second[2]) for first, second in pairwise(cut)]


def ancestors(heads, word):
    """The heads above a word, up to the root; on a cycle, as many as there are words."""
    found = []
    while word and len(found) < len(heads):
        word = heads[word - 1]
        found.append(word)
    return found


@cache
def trees(length, projective, single_root):
    def is_tree(heads):
        if not all(0 in ancestors(heads, word) for word in range(1, length + 1)):
            return False
        under_arcs = [(h, word) for d, h in enumerate(heads, 1) for word in range(min(h, d) + 1, max(h, d))]
        if projective and not all(head in ancestors(heads, word) for head, word in under_arcs):
            return False
        return not single_root or heads.count(0) <= 1

    return list(filter(is_tree, product(range(length + 1), repeat=length)))


def dependents_outwards(heads, head):
    """A head's dependents on its left and on its right, nearest first."""
    own = [d for d, h in enumerate(heads, 1) if h == head]
    return [d for d in reversed(own) if d < head], [d for d in own if d > head]


class Dependencies(Enumerator):
    def __init__(self, labels=0, second_order=(), projective=True, single_root=True, words=4):
        self.labels, self.second_order, self.words = labels, second_order, words
        self.options = {"projective": projective, "single_root": single_root}

    def shapes(self, words):
        arcs = (words + 1, words + 1, self.labels) if self.labels else (words + 1, words + 1)
        return {"arcs": arcs, **dict.fromkeys(self.second_order, (words + 1,) * 3)}

    def structures(self, length):
        for heads in trees(length, **self.options):
            triples = [("grandparents", heads[h - 1] if h else 0, h, d) for d, h in enumerate(heads, 1)]
            for head in range(length + 1):
                for side in dependents_outwards(heads, head):
                    triples += [("siblings", head, *pair) for pair in pairwise([head, *side])]
            triples = [part for part in triples if part[0] in self.second_order]
            if not self.labels:
                yield heads, [("arcs", h, d) for d, h in enumerate(heads, 1)] + triples
                continue
            for labels in product(range(self.labels), repeat=length):
                rows = list(zip(heads, labels, strict=True))
                yield rows, [("arcs", h, d, label) for d, (h, label) in enumerate(rows, 1)] + triples


class PrunedDependencies(Enumerator):
    def __init__(self, second_order=(), single_root=True, slots=4, words=5):
        self.second_order, self.slots, self.words = second_order, slots, words
        self.options, self.per_word = {"single_root": single_root}, {"candidates": (slots,)}

    def shapes(self, words):
        last = {"siblings": words + 1, "grandparents": self.slots}
        return {"arcs": (words, self.slots), **{name: (words, self.slots, last[name]) for name in self.second_order}}

    def details(self, length, random):
        """One tree is certain. Empty slots fall anywhere, and a word may list itself."""
        top, rows = random.randint(1, max(length, 1)), []
        for word in range(1, length + 1):
            certain = 0 if word == top else word + (1 if word < top else -1)
            others = [head for head in range(length + 1) if head != certain] + [-1] * max(self.slots - length - 1, 1)
            rows.append(random.sample([certain, *random.sample(others, self.slots - 1)], self.slots))
        return {"candidates": rows}

    def structures(self, length, candidates):
        for heads, parts in Dependencies(second_order=self.second_order, **self.options).structures(length):
            if all(head in own for head, own in zip(heads, candidates, strict=True)):
                slot = [0, *(own.index(head) for head, own in zip(heads, candidates, strict=True))]
                listed = []
                for name, *_, middle, d in parts:  # the middle is the previous sibling, or the head
                    last = {"arcs": (), "siblings": (middle,), "grandparents": (slot[middle],)}[name]
                    listed.append((name, d - 1, slot[d], *last))
                yield heads, listed

    def dead_ends(self, length, candidates):
        """Parts made of candidates, which may fit into no tree."""
        above = [[0], *candidates]
        for d, k in product(range(length), range(self.slots)):
            if (h := candidates[d][k]) not in (-1, d + 1):
                inward = [s for s in range(min(h, d + 1) + 1, max(h, d + 1)) if h in candidates[s - 1]]
                parts = [("arcs", d, k), *(("siblings", d, k, s) for s in [h, *inward])]
                parts += [("grandparents", d, k, j) for j, g in enumerate(above[h]) if g != -1]
                yield from (part for part in parts if part[0] in ("arcs", *self.second_order))


class Valences(Enumerator):
    def shapes(self, words):
        return {"arcs": (words + 1, words + 1), "decisions": (words, 2, 2, 2)}

    def structures(self, length):
        for heads in trees(length, projective=True, single_root=True):
            parts = [("arcs", h, d) for d, h in enumerate(heads, 1)]
            for word in range(length):
                for side, dependents in enumerate(dependents_outwards(heads, word + 1)):
                    for so_far in range(len(dependents) + 1):
                        parts.append(("decisions", word, side, min(so_far, 1), int(so_far == len(dependents))))
            yield heads, parts


def bracketings(first, last):
    """Each binary tree as a dict from its spans to their two children, or to () for a word."""
    if first >= last:
        yield {(first, last): ()} if first == last else {}
    for split in range(first, last):
        for left, right in product(bracketings(first, split), bracketings(split + 1, last)):
            yield {(first, last): ((first, split), (split + 1, last)), **left, **right}


def as_table(labels, rows, columns):
    return [[labels.get((i, j), -1) for j in range(columns)] for i in range(rows)]


class Constituents(Enumerator):
    def __init__(self, labels=2):
        self.labels = labels

    def shapes(self, words):
        return {"spans": (words, words, self.labels)}

    def structures(self, length):
        for tree in bracketings(0, length - 1):
            for labels in product(range(self.labels), repeat=len(tree)):
                labelled = dict(zip(tree, labels, strict=True))
                yield as_table(labelled, length, length), [("spans", *span, x) for span, x in labelled.items()]


class Parses(Enumerator):
    def __init__(self, nonterminals=2, preterminals=2, has_spans=False, shared=True, words=4):
        self.phrases, self.tags, self.words = nonterminals, preterminals, words
        self.omitted, self.shared = () if has_spans else ("spans",), {"rules": 1, "root": 1} if shared else {}

    def shapes(self, words):
        symbols = self.phrases + self.tags
        return {
            "terminals": (words, self.tags),
            "rules": (self.phrases, symbols, symbols),
            "root": (self.phrases,),
            "spans": (words, words, symbols),
        }

    def structures(self, length):
        phrases, tags = range(self.phrases), range(self.phrases, self.phrases + self.tags)
        for tree in bracketings(0, length - 1) if length != 1 else ():
            for symbols in product(*[phrases if children else tags for children in tree.values()]):
                at = dict(zip(tree, symbols, strict=True))
                parts = [("spans", *span, symbol) for span, symbol in at.items()]
                parts += [("terminals", word, at[word, word] - self.phrases) for word in range(length)]
                parts += [("rules", at[span], *map(at.get, children)) for span, children in tree.items() if children]
                yield as_table(at, length, length), parts + [("root", symbol) for symbol in symbols[:1]]

    def dead_ends(self, length):
        """A short sentence has no use for some rules, and a lone word none for its preterminals."""
        symbols = range(self.phrases + self.tags)
        rules = [("rules", *rule) for rule in product(range(self.phrases), symbols, symbols) if length]
        words = list(product(range(length), range(self.tags)))
        return rules + [("terminals", *at) for at in words] + [("spans", i, i, self.phrases + tag) for i, tag in words]


class ListedParses(Enumerator):
    """Symbols 0 and 1 are nonterminals, and 2 and 3 preterminals."""

    rules = ((1, 2, 3), (0, 0, 1), (0, 3, 2), (1, 1, 3), (0, 2, 0), (0, 1, 0), (1, 0, 2), (0, 2, 2), (0, 3, 1))

    def __init__(self, unaries=(), has_spans=False, shared=True, words=4):
        self.unaries, self.words, self.omitted = unaries, words, () if has_spans else ("spans",)
        self.shared = dict.fromkeys(["rules", "root", "unaries"], 1) if shared else {}
        self.options = {"rule_list": torch.tensor(self.rules)} | (
            {"unary_list": torch.tensor(unaries)} if unaries else {}
        )

    def shapes(self, words):
        shapes = {"terminals": (words, 2), "rules": (len(self.rules),), "root": (2,)}
        if not self.unaries:
            return shapes | {"spans": (words, words, 4)}
        return shapes | {"unaries": (len(self.unaries),), "spans": (words, words, 2, 4)}

    def subtrees(self, first, last):
        """Each tree as its top symbol, the two symbols of each span, and its other parts."""
        bare = [(2 + tag, {}, [("terminals", first, tag)]) for tag in range(2) if first == last]
        for split in range(first, last):
            for left, right in product(self.subtrees(first, split), self.subtrees(split + 1, last)):
                for number, (parent, *children) in enumerate(self.rules):
                    if children == [left[0], right[0]]:
                        bare.append((parent, left[1] | right[1], [*left[2], *right[2], ("rules", number)]))
        for symbol, spans, parts in bare:
            yield symbol, spans | {(first, last): (symbol, symbol)}, parts
            for number, (parent, child) in enumerate(self.unaries):
                if child == symbol:
                    yield parent, spans | {(first, last): (symbol, parent)}, [*parts, ("unaries", number)]

    def structures(self, length):
        if not length:
            yield [], []
        for top, spans, parts in self.subtrees(0, length - 1):
            if top < 2 and self.unaries:
                table = [[spans.get((i, j), (-1, -1)) for j in range(length)] for i in range(length)]
                labels = [("spans", *span, *each) for span, both in spans.items() for each in enumerate(both)]
                yield table, [*parts, *labels, ("root", top)]
            elif top < 2:
                at = {span: both[0] for span, both in spans.items()}
                labels = [("spans", *span, symbol) for span, symbol in at.items()]
                yield as_table(at, length, length), [*parts, *labels, ("root", top)]

    def dead_ends(self, length):
        """The chart tries every rule, and every symbol that a span's width allows."""
        for name, shape in self.shapes(length).items() if length else ():
            for at in product(*map(range, shape)):
                is_raised_word = len(at) == 4 and at[0] == at[1] and at[2] == 1
                if name != "spans" or is_raised_word or (at[0] <= at[1] and (at[0] == at[1]) == (at[-1] >= 2)):
                    yield name, *at


class Paths(Enumerator):
    def __init__(self, columns=4):
        self.words, self.columns = 3, columns

    def shapes(self, words):
        return {"moves": (words + 1, self.columns + 1, 3)}

    def details(self, length, random):
        return {"target_lengths": random.randint(2 if length > 1 else 0, self.columns)}

    def paths(self, i, j):
        if i == j == 0:
            yield {}
        for move, before in enumerate([(i - 1, j - 1), (i - 1, j), (i, j - 1)]):
            for path in self.paths(*before) if min(before) >= 0 else ():
                yield {**path, (i, j): move}

    def structures(self, length, target_lengths):
        for path in self.paths(length, target_lengths):
            yield as_table(path, length + 1, target_lengths + 1), [("moves", *at, move) for at, move in path.items()]


class Partners(Enumerator):
    most_partners = 3

    def __init__(self, has_jumps=False):
        self.has_jumps = has_jumps

    def shapes(self, words):
        places = self.most_partners + 1
        return {"links": (words, places)} | ({"jumps": (places, places)} if self.has_jumps else {})

    def details(self, length, random):
        return {"partner_lengths": random.randint(2 if length > 1 else 0, self.most_partners)}

    def structures(self, length, partner_lengths):
        for partners in product(range(partner_lengths + 1), repeat=length):
            jumps = pairwise([0, *filter(None, partners)]) if self.has_jumps else ()
            yield partners, [*(("links", *link) for link in enumerate(partners)), *(("jumps", *at) for at in jumps)]

    def dead_ends(self, length, partner_lengths):
        return [("jumps", *at) for at in product(range(partner_lengths + 1), repeat=2) if self.has_jumps]


class Spellings(Enumerator):
    words, labels, longest_target = 5, 4, 3

    def __init__(self, blank=0):
        self.blank, self.options = blank, {"blank": blank}

    def shapes(self, words):
        return {"emissions": (words, self.labels)}

    def details(self, length, random):
        """Long sentences can spell their target, which often repeats a label; short ones may not."""
        count = random.randint(2, 3) if length >= 5 else random.randint(0, 2 if length else 1)
        letters = random.sample([label for label in range(self.labels) if label != self.blank], 2)
        return {"targets": random.choices(letters, k=count) + [-1] * (3 - count), "target_lengths": count}

    def structures(self, length, targets, target_lengths):
        for frames in product({self.blank, *targets[:target_lengths]}, repeat=length):
            if [label for label, _ in groupby(frames) if label != self.blank] == targets[:target_lengths]:
                yield frames, [("emissions", t, label) for t, label in enumerate(frames)]

    def dead_ends(self, length, targets, target_lengths):
        return [("emissions", t, label) for t in range(length) for label in [self.blank, *targets[:target_lengths]]]
