"""Lightning's trainer, set up from a run's ``trainer`` settings."""

import signal
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import torch
from hydra.errors import InstantiationException
from hydra.utils import instantiate
from pytorch_lightning import Callback, Trainer
from pytorch_lightning.callbacks import ModelCheckpoint, TQDMProgressBar
from pytorch_lightning.utilities.exceptions import MisconfigurationException, SIGTERMException

from structnlp.errors import InputError
from structnlp.tasks.run_folder import RunFolder, WholeCheckpoints

_PRECISIONS = ("32-true", "bf16-mixed", "16-mixed")  # those that keep the weights in float32, as they are stored
_REFUSED = "the trainer settings are refused"


def build_trainer(settings: Mapping[str, Any], folder: RunFolder, checkpoint: Path, history: Callback) -> Trainer:
    """``settings`` are the arguments of ``Trainer``; one with a ``_target_``, such as a logger, is built by Hydra."""
    try:
        arguments = {"default_root_dir": folder.path, **instantiate(dict(settings), _convert_="all")}
        if arguments["precision"] == "auto":
            arguments["precision"] = _fastest_precision(arguments["accelerator"])
        callbacks = [history, *_listed(arguments.pop("callbacks", None))]
        if arguments.get("enable_progress_bar", True):
            callbacks.append(TQDMProgressBar(refresh_rate=10))
        if arguments.get("enable_checkpointing", True):
            directory, name = checkpoint.parent, checkpoint.stem
            callbacks.append(
                ModelCheckpoint(directory, name, save_on_train_epoch_end=True, enable_version_counter=False)
            )
        plugins = [WholeCheckpoints(), *_listed(arguments.pop("plugins", None))]
        trainer = Trainer(**arguments, callbacks=callbacks, plugins=plugins)
    except (InstantiationException, MisconfigurationException, RuntimeError, TypeError, ValueError) as error:
        raise InputError(f"{_REFUSED}: {error}") from error
    if trainer.world_size > 1:
        raise InputError(f"the trainer settings ask for {trainer.world_size} processes; training runs on one device")
    if trainer.precision not in _PRECISIONS:
        raise InputError(f"trainer.precision is {trainer.precision}; expected auto, {', '.join(_PRECISIONS)}")
    return trainer


@contextmanager
def usual_failures() -> Iterator[None]:
    """Lightning turns Ctrl-C into exit status 1 and SIGTERM into status 0, which a script would take for success."""
    try:
        yield
    except SIGTERMException:
        raise SystemExit(128 + signal.SIGTERM) from None
    except SystemExit as error:
        raise error.__context__ if isinstance(error.__context__, KeyboardInterrupt) else error from None
    except MisconfigurationException as error:  # some settings are checked only once training starts
        raise InputError(f"{_REFUSED}: {error}") from error


def _fastest_precision(accelerator: str) -> str:
    """Mixed bfloat16 on a CPU with instructions for it, where it is about twice as fast; elsewhere float32."""
    on_cpu = accelerator == "cpu" or (accelerator == "auto" and not torch.accelerator.is_available())
    return "bf16-mixed" if on_cpu and torch.cpu.get_capabilities().get("avx512_bf16") else "32-true"


def _listed(value: Any) -> list[Any]:
    return value if isinstance(value, list) else [value] if value else []
