"""The CPU time and peak memory of `structnlp train` on a corpus, and on the same corpus ten times over.

Training is cut to a fixed amount of work for each sentence. Repeating a corpus adds no new words or features, so
scripts/translation_growth.py, which takes more of a real one, complements this.
"""

import argparse
import gzip
import os
import shutil
from pathlib import Path
from tempfile import TemporaryDirectory

from processes import STRUCTNLP, Cost, cost_of
from structnlp.data import locate_corpus, locate_parallel

ONE_EPOCH = "trainer.max_epochs=1"
RUNS = {
    "tagging/linear": ("conll2000", ONE_EPOCH),
    "tagging/semi-markov": ("conll2000", ONE_EPOCH),
    "tagging/hmm": ("conll2000", ""),
    "tagging/neural": ("conll2000", f"{ONE_EPOCH} encoder.hidden_size=8 encoder.embedding_size=8"),
    "dependency/linear": ("ud-ewt", ONE_EPOCH),
    "constituency/pcfg": ("ptb-sample", ""),
    "constituency/lexicalized": ("ptb-sample", ""),
    "constituency/latent": ("ptb-sample", "model.grammars=1 model.cycles=2"),
    "constituency/spinal": ("ptb-sample", f"{ONE_EPOCH} model.folds=2"),
    "induction/hmm": ("conll2000", "model.iterations=5"),
    "induction/feature-hmm": ("conll2000", "model.iterations=5"),
    "induction/dmv": ("ud-ewt", "model.iterations=5"),
    "translation/align": ("multi30k", "model.model1_iterations=2 model.hmm_iterations=2"),
}


def repeated(source: Path, times: int, folder: Path) -> Path:
    target = folder / source.name.removesuffix(".gz")
    with target.open("wb") as copy:
        for _ in range(times):
            with gzip.open(source) if source.suffix == ".gz" else source.open("rb") as original:
                shutil.copyfileobj(original, copy)
    return target


def training_cost(experiment: str, times: int) -> Cost:
    """With ``times`` 0, on the packaged sample: what starting costs."""
    corpus, settings = RUNS[experiment]
    sources = (
        locate_parallel(corpus).train[0] if experiment.startswith("translation/") else [locate_corpus(corpus).train]
    )
    with TemporaryDirectory() as folder:
        paths = [str(repeated(Path(source), times, Path(folder))) for source in sources]
        data = [f"data.train={paths[0]}" if len(paths) == 1 else f"data.train=[{','.join(paths)}]"] * bool(times)
        quiet = ["trainer.enable_progress_bar=false", f"output={folder}/model"]
        return cost_of([*STRUCTNLP, "train", experiment, *data, *settings.split(), *quiet])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("experiments", nargs="*", default=list(RUNS))
    os.environ["OMP_NUM_THREADS"] = "1"
    print("| Experiment | Corpus | Seconds | Ten times | MB | Ten times |\n| --- | --- | ---: | ---: | ---: | ---: |")
    for experiment in parser.parse_args().experiments:
        _, once, tenfold = (training_cost(experiment, times) for times in (0, 1, 10))  # the first compiles
        figures = once.cpu_seconds, tenfold.cpu_seconds, once.megabytes, tenfold.megabytes
        print(f"| `{experiment}` | `{RUNS[experiment][0]}` |", *(f"{each:,.0f} |" for each in figures), flush=True)


if __name__ == "__main__":
    main()
