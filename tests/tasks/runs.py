"""Small training commands, and what they leave behind."""

import csv
import json
import socket
from pathlib import Path

_SHORT = ["trainer.max_epochs=1", "trainer.accelerator=cpu", "trainer.enable_progress_bar=false"]
_ENCODER = ["encoder.embedding_size=16", "encoder.hidden_size=24", "encoder.layers=2"]
_PARSER = ["model.arc_size=24", "model.relation_size=16"]


def tiny_run(experiment, *overrides):
    sizes = _ENCODER * experiment.endswith("neural") + _PARSER * (experiment == "dependency/neural")
    return ["train", experiment, *_SHORT, *sizes, *overrides]


def manifest(folder):
    return json.loads(Path(folder, "model.json").read_text())


def metrics(folder):
    return list(csv.DictReader(Path(folder, "metrics.csv").read_text().splitlines()))


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as server:
        return server.getsockname()[1]
