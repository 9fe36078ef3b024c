"""Lines in and text out: files or standard streams, plain or gzipped."""

import gzip
import io
import os
import re
import sys
import zlib
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from itertools import chain, combinations, pairwise
from pathlib import Path
from typing import Any, TextIO

from structnlp.data.sentence import Line
from structnlp.drafts import draft_of
from structnlp.errors import InputError

FilePath = str | os.PathLike[str]
# One file or standard input; or the source, target and links of parallel text; or several such lists, to be joined.
Files = FilePath | None | Sequence[FilePath] | Sequence[Sequence[FilePath]]

MAX_LINE = 10_000_000  # characters
# The options that name the encoding of a corpus, and of a file in the model's settings.
DATA_ENCODING, MODEL_ENCODING = "data.encoding= or --encoding", "model.encoding="

_PASSAGE_SIZE = 1 << 15  # characters that are checked and split into lines at once
_GZIP_MAGIC = b"\x1f\x8b"
_NOT_TEXT = re.compile("[\x00\udc80-\udcff]")  # the range is how `surrogateescape` marks undecodable bytes
_LISTED_PATH = re.compile(r"""\s*(?:'([^']*)'|"([^"]*)"|([^,]*?))\s*,""")


def parse_paths(text: str) -> str | list[str]:
    """The paths in ``[a.de,a.en]``, with ``~`` expanded; any other text is one path.

    A path that has a comma may be quoted. If the shell has taken the quotes, the files that exist decide.

    >>> parse_paths("[my file.de, 'a,b.en']"), parse_paths("a.conllu")
    (['my file.de', 'a,b.en'], 'a.conllu')
    """
    if not (text.startswith("[") and text.endswith("]")) or os.path.exists(text):
        return text
    pieces = text[1:-1].split(",")
    listed = [os.path.expanduser("".join(found)) for found in _LISTED_PATH.findall(text[1:-1] + ",")]
    cuts = chain.from_iterable(combinations(range(1, len(pieces)), count) for count in (1, 2))
    regrouped = (
        [os.path.expanduser(",".join(pieces[start:end]).strip()) for start, end in pairwise([0, *cut, len(pieces)])]
        for cut in cuts
    )
    return next((paths for paths in chain([listed], regrouped) if all(map(os.path.exists, paths))), listed)


def is_standard_stream(path: FilePath | None) -> bool:
    return path is None or path == "-"


def input_name(path: FilePath | None) -> str:
    """What messages call this input."""
    return "standard input" if is_standard_stream(path) else str(path)


def _check_encoding(encoding: str) -> None:
    try:
        io.TextIOWrapper(io.BytesIO(), encoding)  # unlike `codecs.lookup`, this refuses base64 and its like
    except LookupError as error:
        raise InputError(f"unknown encoding {encoding!r}; expected a name such as utf-8 or latin-1") from error


def read_entries(path: FilePath, encoding: str | None = None, option: str = MODEL_ENCODING) -> Iterator[Line]:
    """Of a dictionary or a table, the lines of `read_texts` that are not blank, with their numbers."""
    return (Line(number, text) for number, text in enumerate(read_texts(path, encoding, option), 1) if text)


def read_texts(path: FilePath | None, encoding: str | None = None, option: str | None = DATA_ENCODING) -> Iterator[str]:
    """The lines of a file, or of standard input for None or ``-``, without trailing blanks; a blank line is empty.

    Only LF, CRLF and CR end a line. The ``encoding`` is by default UTF-8, and errors name the ``option`` for another.
    """
    remedy = f"name the file's encoding with {option}" if option else "save it as that"
    return chain.from_iterable(_passages(path, encoding or "utf-8", remedy))


def _passages(path: FilePath | None, encoding: str, remedy: str) -> Iterator[list[str]]:
    _check_encoding(encoding)
    name = input_name(path)
    remedy += " (of binary formats, only gzip is read)"
    try:
        with _open_text(path, encoding) as stream:
            lines_read = 0
            while passage := stream.read(_PASSAGE_SIZE) + stream.readline(MAX_LINE + 1):
                passage = passage if lines_read else passage.removeprefix("\ufeff")
                lines = [line.rstrip(" \t") if line.strip() else "" for line in passage.removesuffix("\n").split("\n")]
                if ("\x00" in passage or not passage.isascii()) and (fault := _NOT_TEXT.search(passage)):
                    sound = passage.count("\n", 0, fault.start())
                    yield lines[:sound]
                    sign = ", as it holds a NUL" * (fault[0] == "\x00")
                    raise InputError(f"not {encoding} text{sign}; {remedy}", name, lines_read + sound + 1)
                if len(passage) > MAX_LINE and len(passage.removesuffix("\n").rpartition("\n")[2]) > MAX_LINE:
                    yield lines[:-1]
                    cause = f"the line has over {MAX_LINE:,} characters, which is the limit; are its line ends missing?"
                    raise InputError(cause, name, lines_read + len(lines))
                yield lines
                lines_read += len(lines)
    except UnicodeError as error:
        raise InputError(f"not {encoding} text; {remedy}", name) from error
    except (gzip.BadGzipFile, EOFError, zlib.error) as error:
        raise InputError(f"damaged gzip file ({error})", name) from error
    except OSError as error:
        raise InputError(f"cannot be read: {error.strerror}", name) from error


@contextmanager
def _open_text(path: FilePath | None, encoding: str) -> Iterator[TextIO]:
    with ExitStack() as stack:
        binary: Any = sys.stdin.buffer if is_standard_stream(path) else stack.enter_context(open(str(path), "rb"))
        if not hasattr(binary, "peek"):  # standard input replaced by a buffer in memory
            binary = io.BufferedReader(binary)
            stack.callback(binary.detach)
        if binary.peek(2).startswith(_GZIP_MAGIC):
            binary = stack.enter_context(gzip.open(binary))
        text = io.TextIOWrapper(binary, encoding, errors="surrogateescape")
        stack.callback(text.detach)  # or standard input would be closed with it
        yield text


@contextmanager
def open_output(path: FilePath | None, encoding: str = "utf-8") -> Iterator[TextIO]:
    """Standard output for None or ``-``; otherwise a file that appears whole or not at all, gzipped if ``*.gz``."""
    _check_encoding(encoding)
    if is_standard_stream(path):
        if isinstance(sys.stdout, io.TextIOWrapper):
            sys.stdout.reconfigure(encoding=encoding)
        yield sys.stdout
        sys.stdout.flush()
        return
    opener: Any = gzip.open if str(path).endswith(".gz") else open
    try:
        with draft_of(Path(str(path))) as draft, opener(draft, "wt", encoding=encoding, newline="\n") as stream:
            yield stream
    except OSError as error:
        raise InputError(f"cannot be written: {error.strerror}", path) from error
