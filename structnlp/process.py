"""The process that imported the package. Modules that load later may do so in a forked child."""

import os

FIRST_PROCESS = os.getpid()
