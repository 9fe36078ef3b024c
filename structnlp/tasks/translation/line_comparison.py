"""Score a file of links or translations against a gold one, line by line."""

from itertools import islice
from pathlib import Path
from typing import Any

from structnlp.data import Sentence, read_pairs
from structnlp.data.detection import LINES_EXAMINED, detect_format
from structnlp.data.files import FilePath, Files, input_name, read_texts
from structnlp.data.formats.common import split_tokens
from structnlp.data.formats.links import are_links, parse_links
from structnlp.data.parallel import in_step, read_in_step
from structnlp.errors import InputError
from structnlp.tasks.translation.metrics import BleuCounts, LinkCounts

LINE_FORMATS = ("links", "translations")


def line_format(gold: Files, system: FilePath, encoding: str | None) -> str | None:
    """One of `LINE_FORMATS`, if the files look like it. A pipe can be read only once, so it is not examined."""
    is_list = isinstance(gold, list | tuple)
    paths = [str(path) for path in ([system] if is_list else [gold, system]) if Path(str(path)).is_file()]
    openings = {path: _opening(path, encoding) for path in paths}
    if any(map(are_links, openings.values())) or (isinstance(gold, list | tuple) and len(gold) == 3 and not paths):
        return "links"
    are_texts = [detect_format(path, lines, "tags") == "text" for path, lines in openings.items() if lines]
    return "translations" if is_list or (are_texts and all(are_texts)) else None


def _opening(path: str, encoding: str | None) -> list[str]:
    lines = list(islice(read_texts(path, encoding), LINES_EXAMINED))
    return lines if any(lines) else []


def compare_lines(gold: Any, system: FilePath, format: str, encoding: str | None) -> dict[str, float]:
    """``gold`` is a file of links or references, or the list of a corpus's source, target and links."""
    name = input_name(system)
    if isinstance(gold, list | tuple):
        expected = list(read_pairs(gold, encoding))
        sides = [[" ".join(pair.words) for pair in expected], [" ".join(pair.target or ()) for pair in expected]]
        lines = in_step([*map(input_name, gold[:2]), name], sides + read_in_step([system], encoding))[-1]
        if format == "links" and expected[0].links is None:
            raise InputError("holds links, but --gold names none; expected [SOURCE,TARGET,LINKS] or LINKS", name)
        sizes: list[Any] = [(len(pair.words), len(pair.target or ())) for pair in expected]
    else:
        gold_lines, lines = read_in_step([gold, system], encoding)
        sizes = [None] * len(lines)
        expected = _parsed(gold_lines, format, input_name(gold), sizes)
    kind: Any = LinkCounts if format == "links" else BleuCounts
    return sum(map(kind.compare, expected, _parsed(lines, format, name, sizes)), kind()).scores()


def _parsed(lines: list[str], format: str, name: str, sizes: list[Any]) -> list[Sentence]:
    if format == "translations":
        return [Sentence([], target=split_tokens(line)) for line in lines]
    found = (parse_links(line, name, number, sizes[number - 1]) for number, line in enumerate(lines, 1))
    return [Sentence([], links=sure, possible_links=possible) for sure, possible in found]
