from typing import NamedTuple

import pytest

from structnlp.cli import main
from structnlp.data import locate_corpus

TINY = [
    "encoder.embedding_size=16",
    "encoder.hidden_size=24",
    "encoder.layers=2",
    "trainer.max_epochs=1",
    "trainer.accelerator=cpu",
    "trainer.enable_progress_bar=false",
]
TINY_PARSER = ["model.arc_size=24", "model.relation_size=16"]
LEARNS = ["trainer.max_epochs=8", "learner.lr=0.02", "data.batch_words=200", "encoder.dropout=0.1"]


class Result(NamedTuple):
    status: int
    out: str
    err: str

    def refusal(self):
        """The one line that a failed command prints."""
        (line,) = self.err.splitlines()
        assert self.status == 1 and line.startswith("structnlp: ")
        return line


def tiny_run(experiment, *overrides):
    sizes = TINY + TINY_PARSER * experiment.startswith("dependency")
    return ["train", experiment, *sizes, *overrides]


@pytest.fixture
def command(capsys, tmp_path, monkeypatch):
    """Runs ``structnlp`` in this process, in an empty folder."""
    monkeypatch.chdir(tmp_path)

    def run(*arguments):
        status = main([str(argument) for argument in arguments])
        return Result(status, *capsys.readouterr())

    return run


@pytest.fixture
def train(command):
    """Trains a very small model, for one epoch unless told otherwise."""
    return lambda experiment, *overrides: command(*tiny_run(experiment, *overrides))


@pytest.fixture(scope="session")
def sample():
    return locate_corpus("sample")


@pytest.fixture(scope="session")
def parser_folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("parser")
    assert main(tiny_run("dependency/neural", *LEARNS, f"output={folder}")) == 0
    return folder


@pytest.fixture(scope="session")
def chunker_folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("chunker")
    assert main(tiny_run("tagging/neural", "data=sample-chunks", *LEARNS, f"output={folder}")) == 0
    return folder
