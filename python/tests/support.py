"""What the tests share. tests/scripts/python says where they run."""

import contextlib
import os
import signal
import threading
import time
from pathlib import Path

import pytest

from kvmcore import Machine

BUILD = Path(os.environ["KVMCORE_BUILD"])

both_ways = pytest.mark.parametrize("in_process", [False, True], ids=["confined", "in_process"])


# It stops in the way that its command line names. With "i" it takes that letter from its input.
STOP = BUILD / "guests/stop"


def idle(**options):
    return Machine.create(STOP, **{"memory": "32M", "cmdline": "i", **options})


def eventually(condition):
    deadline = time.monotonic() + 60
    while not condition() and time.monotonic() < deadline:
        time.sleep(0.005)
    return condition()


def children():
    """The ids of this process's children, dead ones too."""
    found = []
    for status in Path("/proc").glob("[0-9]*/status"):
        with contextlib.suppress(OSError):
            if f"\nPPid:\t{os.getpid()}\n" in status.read_text():
                found.append(int(status.parent.name))
    return found


def status_of(pid, field):
    lines = Path(f"/proc/{pid}/status").read_text().splitlines()
    return next(line.split()[1] for line in lines if line.startswith(field + ":"))


@contextlib.contextmanager
def ctrl_c_once(condition):
    """Expects the block to be interrupted, by a SIGINT that comes once the condition holds."""
    sender = threading.Thread(
        target=lambda: eventually(condition) and os.kill(os.getpid(), signal.SIGINT)
    )
    sender.start()
    with pytest.raises(KeyboardInterrupt):
        yield
    sender.join()


def has_a_call_under_way():
    return any(thread.name == "kvmcore" for thread in threading.enumerate())
