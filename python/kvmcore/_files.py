"""A sandbox's files."""

import os

from kvmcore import _native
from kvmcore._guest import call
from kvmcore._operation import Operation
from kvmcore._options import Path, Size, as_bytes, options, size


class Files:
    """The ``files`` of a sandbox. What goes in belongs to the sandbox's user."""

    def __init__(self, handle: _native.Handle) -> None:
        self._handle = handle

    @Operation
    def write(self, path: Path, data: str | bytes, *, mode: int = 0o644) -> None:
        """Puts a new file in the place of any file or link. Text is written as UTF-8."""
        how = options(mode=f"{mode:o}")
        call(self._handle, _native.Handle.write_file, os.fsencode(path), as_bytes(data), how)

    @Operation
    def read(self, path: Path) -> bytes:
        """Returns a file of up to 256 MiB."""
        return call(self._handle, _native.Handle.read_file, os.fsencode(path), options())

    @Operation
    def copy_in(self, source: Path, target: Path) -> None:
        """Copies a file or a directory of the host's into the guest, as ``cp -r`` would."""
        paths = os.fsencode(source), os.fsencode(target)
        call(self._handle, _native.Handle.copy_in, *paths, options())

    @Operation
    def copy_out(self, source: Path, target: Path, *, max_size: Size = "64G") -> None:
        """Copies the other way. Whatever the guest sends, nothing is written outside ``target``."""
        paths = os.fsencode(source), os.fsencode(target)
        call(self._handle, _native.Handle.copy_out, *paths, options(max_size=size(max_size)))
