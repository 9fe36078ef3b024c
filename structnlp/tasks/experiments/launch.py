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
from structnlp.tasks.experiments.catalogue import CONFIGS, HYDRA_VERSION, ROOT_CONFIG, default_settings
from structnlp.tasks.experiments.checks import check_keys, check_values
from structnlp.tasks.experiments.overrides import read_request

_log = logging.getLogger(__name__)


def launch(target: str, arguments: list[str], sweep: bool, run: Callable[[str, dict[str, Any]], None]) -> None:
    """Call ``run(experiment, config)`` for each job. ``target`` is an experiment's name or a user's YAML file."""
    experiment, overrides = read_request(target, arguments, sweep)
    defaults = default_settings(experiment)
    check_keys(overrides, defaults)

    def job(composed: DictConfig) -> None:
        config = cast(dict[str, Any], OmegaConf.to_container(composed, resolve=True, throw_on_missing=True))
        check_values(config, defaults)
        if sweep:
            details = HydraConfig.get()
            config["output"] = details.runtime.output_dir
            _log.info("Job %s: %s", details.job.num, " ".join(details.overrides.task))
        run(experiment, config)

    command = [sys.argv[0], *["--multirun"] * sweep, f"experiment={experiment}"]
    # `++` lets a key be new, as most of the trainer's are; the keys have been checked already.
    command += [f"{'++' * key.startswith('trainer.')}{key}={value}" for key, value in overrides.items()]
    # Hydra reads sys.argv, and prints a traceback and exits unless this variable tells it to raise.
    with mock.patch.object(sys, "argv", command), mock.patch.dict(os.environ, HYDRA_FULL_ERROR="1"):
        try:
            hydra.main(str(CONFIGS), ROOT_CONFIG, HYDRA_VERSION)(job)()
        except OverrideParseException as error:
            raise InputError(f"{error.override} cannot be parsed; put quotes around a value with such signs") from error
        except (HydraException, OmegaConfBaseException) as error:
            raise InputError(_first_line(error)) from error


def _first_line(error: Exception) -> str:
    line = str(error).strip().partition("\n")[0]
    return f"{line}; add -m to sweep over the values" if line.startswith("Ambiguous value") else line
