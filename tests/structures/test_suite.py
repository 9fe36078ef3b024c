"""Every structure and option, through the shared suite."""

from itertools import product

import pytest
import torch
from enumerators import Chains, Constituents, Dependencies, Parses, Paths, Segmentations, Spellings, Valences

import structnlp as sn
from structnlp.chart.inference import BACKENDS
from structnlp.testing import CHECKS, check_structure

BOTH = ("siblings", "grandparents")
STRUCTURES = {
    "chain": (sn.LinearChain, Chains()),
    "tree": (sn.DependencyTree, Dependencies()),
    "semi_markov": (sn.SemiMarkov, Segmentations()),
    "second_order": (sn.DependencyTree, Dependencies(second_order=BOTH)),
    "spanning": (sn.DependencyTree, Dependencies(projective=False)),
    "valence": (sn.ValenceTree, Valences()),
    "constituency": (sn.ConstituencyTree, Constituents()),
    "pcfg": (sn.PCFG, Parses()),
    "alignment": (sn.MonotoneAlignment, Paths()),
    "ctc": (sn.CTC, Spellings()),
}
OPTIONS = {
    "chain_edges": (sn.LinearChain, Chains(edges=("start", "end"))),
    "chain_by_position": (sn.LinearChain, Chains(by_position=True, edges=("end",))),
    "semi_markov_batched": (sn.SemiMarkov, Segmentations(widths=2, labels=3, shared=False)),
    "tree_labelled_many_roots": (sn.DependencyTree, Dependencies(labels=2, single_root=False)),
    "siblings_many_roots": (sn.DependencyTree, Dependencies(second_order=BOTH[:1], single_root=False)),
    "grandparents_labelled": (sn.DependencyTree, Dependencies(labels=2, second_order=BOTH[1:], single_root=False)),
    "spanning_labelled_many_roots": (sn.DependencyTree, Dependencies(2, projective=False, single_root=False)),
    "pcfg_batched_spans": (sn.PCFG, Parses(2, 1, has_spans=True, shared=False, words=5)),
    "ctc_last_blank": (sn.CTC, Spellings(blank=3)),
}
EVERYTHING = STRUCTURES | OPTIONS


# Each query costs a kernel for each structure and dtype, so the default run covers the product only in part.
CORE = {"log_partition", "argmax", "score", "non_structures"}
QUERIES = CORE | {"marginals", "second_derivatives", "mbr", "sample", "topk", "entropy", "restrict", "given"}
QUERIES |= {"divergences", "expectation", "relaxed_sample", "random_batches", "finite_differences", "part_marginals"}
ROUNDING = {"log_partition", "offsets", "finite_masks", "huge_scores", "half_precision"}
REPETITIVE = {"grad_modes", "determinism", "no_structure", "inputs_unchanged", "half_precision"}  # of shared code
INTERPRETED = {"log_partition", "argmax", "topk", "entropy", "second_derivatives", "sample", "huge_scores", "ties"}
SMALL = {"chain": (sn.LinearChain, Chains(tags=2, words=3)), "tree": (sn.DependencyTree, Dependencies(words=3))}


def is_default(name, check, backend, dtype):
    if backend == "triton":
        return dtype == "float32" and (torch.cuda.is_available() or (name in SMALL and check in INTERPRETED))
    if dtype == "float32":
        return backend == "numba" and name in SMALL and check in ROUNDING
    if name in OPTIONS:
        return check in CORE
    if backend == "torch":
        return name in SMALL or check not in REPETITIVE
    return name in SMALL or check in QUERIES | {"ties", "too_large", "edge_sizes", "strides"}


def cases():
    for case in product(EVERYTHING, CHECKS, BACKENDS, ("float64", "float32")):
        yield pytest.param(*case, marks=() if is_default(*case) else pytest.mark.full)


@pytest.mark.parametrize(("name", "check", "backend", "dtype"), list(cases()))
def test_structure(name, check, backend, dtype, device):
    is_interpreted = backend == "triton" and device.type == "cpu"
    if is_interpreted and name not in SMALL:
        pytest.skip("needs a GPU: Triton's interpreter is too slow")
    check_structure(
        *(SMALL if is_interpreted else EVERYTHING)[name],
        backends=[backend],
        dtypes=[getattr(torch, dtype)],
        device=device,
        checks=[check],
        draws=10 if is_interpreted else 2000,
    )
