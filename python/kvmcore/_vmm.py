"""The vmm program that is inside this package."""

import os
import signal
import sys
from pathlib import Path

from kvmcore import _native

PROGRAM = Path(_native.__file__).with_name("vmm")


def main() -> None:
    """Becomes that program, for the command of its name."""
    for ignored_by_python in (signal.SIGPIPE, signal.SIGXFSZ):
        signal.signal(ignored_by_python, signal.SIG_DFL)
    os.execv(PROGRAM, ["vmm", *sys.argv[1:]])
