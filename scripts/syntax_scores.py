"""BLEU and decoding time of the syntax-based translator on Multi30k's dev set, beside the phrase-based one's.

Each variant is tuned on the dev set. With --test, the test set is translated too, and scored by sacrebleu; p is that of
its paired bootstrap test against the first variant.
"""

import argparse
import time
from pathlib import Path
from typing import cast

from sacrebleu import BLEU
from sacrebleu.significance import PairedTest, Result

import runs
import structnlp as sn
from structnlp.data import Sentence, locate_corpus, locate_parallel, read_pairs
from structnlp.tasks.translation.syntax.parsers import SETTINGS

# The treebank, and other settings.
VARIANTS = {
    "phrase": (None, []),
    "syntax": ("gum", []),
    "ptb-sample": ("ptb-sample", []),
    "no-syntactic-model": ("gum", ["model.without=[syntactic_model]"]),
    "no-reordering-model": ("gum", ["model.without=[reordering_model]"]),
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("output", type=Path, help="a folder for the models; those that it holds are not trained again")
    parser.add_argument("variants", nargs="*", default=list(VARIANTS), help=f"of {', '.join(VARIANTS)}")
    parser.add_argument("--test", action="store_true")
    options = parser.parse_args()
    folders = {name: trained(options.output, name) for name in options.variants}
    pairs = list(read_pairs(getattr(locate_parallel("multi30k"), "test" if options.test else "dev")))
    outputs, seconds = zip(*(translated(folder, pairs) for folder, _ in folders.values()), strict=True)
    references, metrics = [" ".join(pair.target or ()) for pair in pairs], {"BLEU": BLEU(tokenize="none", force=True)}
    test = PairedTest(list(zip(folders, outputs, strict=True)), metrics, [references], test_type="bs")
    results = cast(list[Result], test()[1]["BLEU"])
    print(f"| Variant | Dev, in tuning | {'Test' if options.test else 'Dev'} | p | CPU ms a sentence |")
    for (name, (_, tuned)), result, own in zip(folders.items(), results, seconds, strict=True):
        p_value = f"{result.p_value:.3f}" if result.p_value else ""
        print(f"| {name} | {tuned:.2f} | {result.score:.2f} | {p_value} | {1000 * own / len(pairs):.1f} |")


def trained(output: Path, name: str) -> tuple[Path, float]:
    """A variant's folder, and its BLEU on the dev set."""
    ((train,), (dev,), _), (treebank, settings) = locate_parallel("multi30k"), VARIANTS[name]
    if treebank:
        trees, parser = locate_corpus(treebank), output / f"parser-{treebank}"
        runs.train(
            parser,
            "constituency/spinal",
            f"data.train={trees.train}",
            f"data.dev={trees.dev}",
            "model.lowercase=true",
            *SETTINGS,
        )
        settings = [*settings, f"model.parser={parser}"]
    folder = output / str(list(VARIANTS).index(name))  # numbered as in a sweep, so that they share stages
    data = [f"data.{split}=[{files[0]},{files[1]}]" for split, files in (("train", train), ("dev", dev))]
    run = runs.train(folder, "translation/syntax" if treebank else "translation/phrase", *data, *settings)
    return folder, run.scores["dev"]["bleu"]


def translated(folder: Path, pairs: list[Sentence]) -> tuple[list[str], float]:
    """The translations, and the CPU seconds that they took once the model was loaded."""
    model = sn.load(folder)
    model.predict([pairs[0].words])
    start = time.process_time()
    answers = model.predict([pair.words for pair in pairs])
    return [" ".join(answer["target"]) for answer in answers], time.process_time() - start


if __name__ == "__main__":
    main()
