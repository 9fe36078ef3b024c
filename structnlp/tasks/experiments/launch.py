"""Start a run, or a sweep of them, under Hydra."""

import logging
import os
import sys
from collections.abc import Callable
from typing import Any, cast
from unittest import mock

import hydra
from hydra.core.hydra_config import HydraConfig
from hydra.errors import HydraException, OverrideParseException
from omegaconf import DictConfig, OmegaConf
from omegaconf.errors import OmegaConfBaseException

from structnlp.errors import InputError
from structnlp.tasks.experiments.catalogue import CONFIGS, HYDRA_VERSION, ROOT_CONFIG, compose
from structnlp.tasks.experiments.checks import check_keys, check_values, possible_defaults
from structnlp.tasks.experiments.overrides import read_request

_log = logging.getLogger(__name__)


def launch(target: str, arguments: list[str], sweep: bool, run: Callable[[str, dict[str, Any]], None]) -> None:
    """Call ``run(experiment, config)`` for each job. ``target`` is an experiment's name or a user's YAML file."""
    experiment, overrides = read_request(target, arguments, sweep)
    alternatives = possible_defaults(experiment, overrides)
    for defaults in alternatives:
        check_keys(overrides, defaults)

    def start(composed: DictConfig, **replaced: str) -> None:
        config = cast(dict[str, Any], OmegaConf.to_container(composed, resolve=True, throw_on_missing=True))
        for defaults in alternatives:
            check_values(config, defaults)
        run(experiment, config | replaced)

    def start_job(composed: DictConfig) -> None:
        details = HydraConfig.get()
        _log.info("Job %s: %s", details.job.num, " ".join(details.overrides.task))
        start(composed, output=details.runtime.output_dir)

    # `++` lets a key be new, as most of the trainer's are; the keys have been checked already.
    written = [f"{'++' * key.startswith(('trainer.', 'model.'))}{key}={value}" for key, value in overrides.items()]
    try:
        if sweep:
            _sweep([f"experiment={experiment}", *written], start_job)
        else:
            start(compose(experiment, written))
    except OverrideParseException as error:
        raise InputError(f"{error.override} cannot be parsed; put quotes around a value with such signs") from error
    except (HydraException, OmegaConfBaseException) as error:
        raise InputError(_first_line(error)) from error


def _sweep(overrides: list[str], job: Callable[[DictConfig], None]) -> None:
    # Hydra's sweepers and launchers start only from sys.argv. The variable makes Hydra raise errors, not print them.
    command = [sys.argv[0], "--multirun", *overrides]
    with mock.patch.object(sys, "argv", command), mock.patch.dict(os.environ, HYDRA_FULL_ERROR="1"):
        hydra.main(str(CONFIGS), ROOT_CONFIG, HYDRA_VERSION)(job)()


def _first_line(error: Exception) -> str:
    line = str(error).strip().partition("\n")[0]
    return f"{line}; add -m to sweep over the values" if line.startswith("Ambiguous value") else line
