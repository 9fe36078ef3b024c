"""BLEU of the phrase-based translator on Multi30k's dev set, on which it is tuned, with one setting changed at a time.

With --test, the test set is translated too, and scored by sacrebleu.
"""

import argparse
from pathlib import Path

import sacrebleu

import runs
import structnlp as sn
from structnlp.data import Sentence, locate_parallel, read_pairs
from structnlp.tasks.translation.moves import ORDER_WEIGHTS

COMPOUNDS = [
    *("model.unit=types", "model.pieces=words", "model.links=[s,n,es,en,-]"),
    *("model.length_power=1", "model.smoothing=0.1", "model.iterations=5"),
]
VARIANTS = {
    "default": [],
    "compounds": ["model.segmenter={compounds}"],
    "no-class-model": ["model.classes=0"],
    "no-smoothing": ["model.smoothing=false"],
    "no-lexicalised-reordering": [f"model.without=[{','.join(list(ORDER_WEIGHTS)[1:])}]"],
    "monotone": ["model.distortion_limit=0"],
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("output", type=Path, help="a folder for the models; those that it holds are not trained again")
    parser.add_argument("variants", nargs="*", default=list(VARIANTS), help=f"of {', '.join(VARIANTS)}")
    parser.add_argument("--test", action="store_true")
    options = parser.parse_args()
    (train,), (dev,), test = locate_parallel("multi30k")
    data = [f"data.{split}=[{files[0]},{files[1]}]" for split, files in (("train", train), ("dev", dev))]
    compounds, rows = options.output / "compounds", []
    for name in options.variants:
        if name == "compounds":
            runs.train(compounds, "induction/segments", f"data.train={train[0]}", *COMPOUNDS)
        folder = options.output / str(list(VARIANTS).index(name))  # numbered as in a sweep, so that they share stages
        run = runs.train(folder, "translation/phrase", *data, *(x.format(compounds=compounds) for x in VARIANTS[name]))
        tested = f" {test_bleu(folder, list(read_pairs(test))):.2f} |" if options.test else ""
        rows.append(f"| {name} | {run.epochs[0]['dev_bleu']:.2f} | {run.scores['dev']['bleu']:.2f} |{tested}")
    print(f"| Variant | Dev, untuned | Dev |{' Test |' * options.test}", *rows, sep="\n")


def test_bleu(folder: Path, pairs: list[Sentence]) -> float:
    outputs = [" ".join(answer["target"]) for answer in sn.load(folder).predict([pair.words for pair in pairs])]
    references = [" ".join(pair.target or ()) for pair in pairs]
    return sacrebleu.corpus_bleu(outputs, [references], tokenize="none", force=True).score


if __name__ == "__main__":
    main()
