"""Snapshots in a store."""

import os

from kvmcore import _native
from kvmcore._operation import Operation
from kvmcore._options import Path, options


@Operation
def push(snapshot: Path, url: str) -> None:
    """Stores a snapshot as s3://BUCKET/PREFIX/NAME or file:///DIRECTORY/NAME, for ``restore``."""
    _native.push(os.fsencode(snapshot), os.fsencode(url), options())
