"""Start a run, or a sweep of them, under Hydra: in this process, or through submitit on a cluster."""

import logging
from collections.abc import Callable, Mapping
from functools import partial
from importlib.util import find_spec
from pathlib import Path
from typing import Any, cast

from hydra.core.global_hydra import GlobalHydra
from hydra.core.hydra_config import HydraConfig
from omegaconf import DictConfig, OmegaConf

from structnlp.errors import InputError
from structnlp.tasks.cluster import OtherRankFailed
from structnlp.tasks.experiments.catalogue import ROOT_CONFIG, packaged_configs
from structnlp.tasks.experiments.checks import check_learner_splits, check_values
from structnlp.tasks.experiments.composition import hydra_errors, job_settings, written
from structnlp.tasks.experiments.overrides import read_request
from structnlp.tasks.run_folder import RunFolder

_log = logging.getLogger(__name__)

Job = Callable[[str, dict[str, Any]], Any]


def launch(target: str, arguments: list[str], sweep: bool, run: Job) -> dict[str, Any]:
    """Call ``run(experiment, config)`` for each job. ``target`` is an experiment's name or a user's YAML file.

    Every job's settings are checked before the first starts. The result is what ``run`` gave in jobs that were sent to
    a cluster, by each one's title.
    """
    experiment, overrides = read_request(target, arguments, sweep)
    with hydra_errors():
        if "cluster" in overrides and not find_spec("submitit"):
            raise InputError("cluster= needs submitit; install it with pip install 'structnlp[slurm]'")
        configs = []
        for composed, defaults in job_settings(experiment, overrides, sweep):
            configs.append(_resolved(composed))
            check_values(configs[-1], defaults)
    is_remote = "cluster" in configs[0]
    if not sweep and not is_remote:
        run(experiment, configs[0])
        return {}
    placement = _placement(configs, sweep) if is_remote else {}
    with hydra_errors(), packaged_configs():
        # `hydra.main` would read sys.argv, and would not give the jobs' results back.
        batches = cast(Any, GlobalHydra.instance().hydra).multirun(
            ROOT_CONFIG,
            partial(_start_job, experiment, run, sweep),
            [f"experiment={experiment}", *written(placement | overrides)],
            with_log_configuration=False,
        )
    return dict(job.return_value for batch in batches for job in batch) if is_remote else {}


def _resolved(composed: DictConfig) -> dict[str, Any]:
    return cast(dict[str, Any], OmegaConf.to_container(composed, resolve=True, throw_on_missing=True))


def _start_job(experiment: str, run: Job, sweep: bool, composed: DictConfig) -> tuple[str, Any]:
    details = HydraConfig.get()
    title = f"Job {details.job.num}: {' '.join(each.lstrip('+') for each in details.overrides.task)}" if sweep else ""
    if title:
        _log.info("%s", title)
    composed.output = details.runtime.output_dir.replace("${", r"\${")
    config = _resolved(composed)
    try:
        return title, run(experiment, config)
    except OtherRankFailed as error:  # of a cluster's job, Hydra hears only from rank 0
        raise (InputError(str(error)) if "cluster" in config else error) from None


def _placement(configs: list[dict[str, Any]], sweep: bool) -> dict[str, str]:
    """The launcher's settings that follow from the run's. A job that must fail is refused before it joins a queue."""
    first, *others = map(_resources, configs)
    if any(other != first for other in others):
        raise InputError("a sweep's jobs share one allocation, so cannot differ in devices, nodes or cluster settings")
    accelerator, devices, nodes, _ = first
    if type(devices) is not int or type(nodes) is not int or min(devices, nodes) < 1:
        raise InputError("with cluster=, trainer.devices and trainer.num_nodes must be whole numbers, 1 or more")
    for config in configs:
        check_learner_splits(config, devices * nodes)
    placement = {} if accelerator == "cpu" else {"hydra.launcher.gpus_per_node": str(devices)}
    if not sweep:
        RunFolder(Path(configs[0]["output"]).expanduser(), configs[0]["overwrite"]).refuse_finished()
    _log.info("Submitting %d job%s; logs will be in .submitit, under output", len(configs), "s" * (len(configs) > 1))
    return placement if sweep else placement | {"hydra.sweep.subdir": "."}


def _resources(config: Mapping[str, Any]) -> tuple[Any, ...]:
    return *(config["trainer"][name] for name in ("accelerator", "devices", "num_nodes")), config.get("cluster")
