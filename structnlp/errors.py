"""The error for input that the user can put right."""

from os import PathLike


class InputError(ValueError):
    """A fault in a file, name or option, told in one line: ``train.conllu, line 12: head 9 is out of range``."""

    def __init__(self, cause: str, path: str | PathLike[str] | None = None, line: int | None = None) -> None:
        super().__init__(cause, path, line)  # all three, so that the error survives pickling between processes
        self.cause, self.path, self.line = cause, path, line

    def __str__(self) -> str:
        if self.path is None:
            return self.cause
        if self.line is None:
            return f"{self.path}: {self.cause}"
        return f"{self.path}, line {self.line}: {self.cause}"
