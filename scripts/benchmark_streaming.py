"""The peak memory of `structnlp predict` as its input grows. Every sentence has a word that no other has."""

import argparse
import os
import subprocess
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

MODEL = Path(__file__).parents[1] / "tests/tasks/stored/tagging/linear"
_BYTES_PER_UNIT = 1 if sys.platform == "darwin" else 1024  # of ru_maxrss


def measure(model: Path, count: int, folder: Path) -> tuple[float, float]:
    """Megabytes and CPU seconds. This process stays small, because a child's peak starts from its parent's."""
    with open(folder / "in.txt", "w") as text:
        text.writelines(f"The dog{number} sleeps .\n" for number in range(count))
    command = [sys.executable, "-m", "structnlp", "predict", str(model), str(folder / "in.txt")]
    with subprocess.Popen(command, stdout=subprocess.PIPE) as process:
        answered = sum(line == b"\n" for line in process.stdout or ())
        _, status, usage = os.wait4(process.pid, 0)
    if status or answered != count:
        raise SystemExit(f"predict answered {answered:,} of {count:,} sentences")
    return usage.ru_maxrss * _BYTES_PER_UNIT / 1e6, usage.ru_utime + usage.ru_stime


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("counts", nargs="*", type=int, default=[100_000, 1_000_000])
    parser.add_argument("--model", type=Path, default=MODEL, help="by default a small linear tagger")
    options = parser.parse_args()
    with TemporaryDirectory() as folder:
        measure(options.model, 1, Path(folder))  # compiling the kernels takes more memory than using them
        print("| Sentences | Peak memory (MB) | CPU seconds |\n| ---: | ---: | ---: |")
        for count in options.counts:
            megabytes, seconds = measure(options.model, count, Path(folder))
            print(f"| {count:,} | {megabytes:.0f} | {seconds:.1f} |")


if __name__ == "__main__":
    main()
