"""Train the tiny models in tests/tasks/stored on the packaged sample, and record their predictions.

They prove that models saved by an earlier version still load and answer alike. So name only new experiments; after a
release, a model that no longer passes calls for a fix or a new format version, and not for this script.
"""

import argparse
import json
import shutil
from contextlib import chdir
from itertools import islice
from pathlib import Path
from tempfile import TemporaryDirectory

import structnlp as sn
from structnlp import cli
from structnlp.data import locate_corpus, read_sentences, write_sentences
from structnlp.tasks.blueprint import MODELS

STORED = Path(__file__).parents[1] / "tests/tasks/stored"
NEURAL = (
    "encoder.embedding_size=4 encoder.hidden_size=8 encoder.layers=2 encoder.language_model_weight=0"
    " encoder.dropout=0.1 learner.lr=0.03 data.batch_words=200 trainer.max_epochs=8 trainer.precision=32-true"
)
LINEAR = "model.templates=[bias,word,suffix2,lower[-1]] trainer.max_epochs=3"
SETTINGS = {
    "tagging/neural": f"{NEURAL} data=sample-chunks",
    "tagging/linear": LINEAR,
    "tagging/semi-markov": f"{LINEAR} data=sample-chunks model.segment_templates=[width,first.shape]",
    "dependency/neural": f"{NEURAL} model.arc_size=8 model.relation_size=4",
    "dependency/linear": "data.train=few.conllu model.table_size=4096 model.relation_templates=[dependent.upos]",
    "constituency/neural": f"{NEURAL} model.span_size=8 model.label_size=4",
    "constituency/latent": "model.grammars=2 model.cycles=3",
}


def store(experiment: str) -> None:
    folder = STORED / experiment
    shutil.rmtree(folder, ignore_errors=True)
    settings = [*SETTINGS.get(experiment, "").split(), "trainer.accelerator=cpu", "trainer.enable_progress_bar=false"]
    with TemporaryDirectory() as scratch, chdir(scratch):  # model.json records the paths
        write_sentences(islice(read_sentences(locate_corpus("sample").train, gold="trees"), 12), "few.conllu")
        if cli.main(["train", experiment, *settings, "output=model"]):
            raise SystemExit(1)
        shutil.copytree("model", folder)
    (folder / "metrics.csv").unlink(missing_ok=True)
    sentences = [sentence.words for sentence in islice(read_sentences(locate_corpus("sample").test), 4)]
    answers = sn.load(folder).predict([*sentences, ["The", "zebra", "yawned", "."]], confidence=True)
    lines = ",\n".join(map(json.dumps, answers))
    (folder / "predictions.json").write_text(f"[\n{lines}\n]\n", "utf-8")
    print(f"{experiment}: {sum(path.stat().st_size for path in folder.iterdir()) / 1000:.0f} kB")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("experiments", nargs="*", default=list(MODELS), help="by default all")
    for experiment in parser.parse_args().experiments:
        store(experiment)


if __name__ == "__main__":
    main()
