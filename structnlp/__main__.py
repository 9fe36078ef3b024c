"""``python -m structnlp``."""

import sys

from structnlp.cli import main

sys.exit(main())
