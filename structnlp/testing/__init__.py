"""The suite that every structure passes. A structure joins it by supplying an `Enumerator`."""

from structnlp.testing.enumerator import Enumerator
from structnlp.testing.suite import CHECKS, check_structure

__all__ = ["CHECKS", "Enumerator", "check_structure"]
