"""The packaged experiments: their names, their default settings, and those settings as a file to edit."""

import difflib
import re
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any, cast

import hydra
from omegaconf import DictConfig, OmegaConf

from structnlp.errors import InputError

_PACKAGE = Path(__file__).resolve().parents[2]
CONFIGS = _PACKAGE / "configs" if (_PACKAGE / "configs").is_dir() else _PACKAGE.parent / "configs"
ROOT_CONFIG = "train"
HYDRA_VERSION = "1.3"

_GROUPS = ("encoder", "learner", "templates")
_SETTING = re.compile(r"^(?P<indent> *)(?P<key>\w+):.*?(?:  # (?P<comment>.*))?$", re.MULTILINE)


def experiments() -> dict[str, str]:
    """Each experiment's name and description, which is the second line of its file."""
    folder = CONFIGS / "experiment"
    return {
        path.relative_to(folder).with_suffix("").as_posix(): path.read_text("utf-8").splitlines()[1].removeprefix("# ")
        for path in sorted(folder.rglob("*.yaml"))
    }


def suggestion(typed: str, choices: Iterable[str], otherwise: str) -> str:
    close = difflib.get_close_matches(typed, list(choices), n=1)
    return f"did you mean {close[0]}?" if close else otherwise


def groups() -> dict[str, list[str]]:
    """The choices of each key that swaps a whole set of settings, such as ``learner``."""
    folders = [CONFIGS / name for name in _GROUPS]
    return {folder.name: sorted(path.stem for path in folder.glob("*.yaml")) for folder in folders}


def default_settings(experiment: str, choices: Iterable[str] = ()) -> dict[str, Any]:
    """``choices`` are overrides of `groups`."""
    return cast(dict[str, Any], OmegaConf.to_container(compose(experiment, choices)))


def starter_file(experiment: str) -> str:
    """The default settings as YAML, each with the comment that it has in the packaged files."""
    settings = default_settings(experiment)
    del settings["learner"]["_target_"]
    comments = _comments(experiment)
    lines = [
        f"# {experiments()[experiment]}.",
        "# Run with `structnlp train FILE.yaml`. Only `experiment` is required. Paths are relative to this file.",
        f"experiment: {experiment}",
    ]
    yaml = OmegaConf.to_yaml(settings)
    keys = {setting.start(): key for key, setting in _settings_in(yaml, "")}
    for line in re.finditer(".+", yaml):
        key = keys.get(line.start(), "")
        gap = "\n" if key == "output" or (line[0].endswith(":") and "." not in key) else ""
        lines.append(gap + line[0] + (f"  # {comments[key]}" if key in comments else ""))
    return "\n".join(lines) + "\n"


def compose(experiment: str, overrides: Iterable[str] = (), *, with_hydra: bool = False) -> DictConfig:
    names = experiments()
    if experiment not in names:
        hint = suggestion(experiment, names, f"expected one of {', '.join(names)}")
        raise InputError(f"no experiment is named {experiment!r}; {hint}")
    with hydra.initialize_config_dir(str(CONFIGS), version_base=HYDRA_VERSION):
        return hydra.compose(ROOT_CONFIG, [f"experiment={experiment}", *overrides], return_hydra_config=with_hydra)


def _comments(experiment: str) -> dict[str, str]:
    chosen = compose(experiment, with_hydra=True).hydra.runtime.choices
    paths = [CONFIGS / f"{ROOT_CONFIG}.yaml", *(CONFIGS / group / f"{choice}.yaml" for group, choice in chosen.items())]
    comments = {}
    for path in filter(Path.exists, paths):
        yaml = path.read_text("utf-8")
        package = found[1] if (found := re.match(r"# @package (\w+)", yaml)) else path.parent.name
        prefix = "" if package in ("_global_", CONFIGS.name) else f"{package}."
        comments |= {key: setting["comment"] for key, setting in _settings_in(yaml, prefix) if setting["comment"]}
    return comments


def _settings_in(yaml: str, prefix: str) -> Iterator[tuple[str, re.Match[str]]]:
    """Each ``key: value`` line and its dotted key. YAML parsers drop comments, so the lines are matched as text."""
    path: list[str] = []
    for setting in _SETTING.finditer(yaml):
        path[len(setting["indent"]) // 2 :] = [setting["key"]]
        yield prefix + ".".join(path), setting
