"""A virtual machine with a kernel and disks of your own."""

import enum
import os
from collections.abc import Sequence

from kvmcore import _native
from kvmcore._guest import Guest, call
from kvmcore._operation import Operation
from kvmcore._options import File, Path, Size, options, program, seconds, size


class End(enum.Enum):
    """Why a run has ended."""

    POWER_OFF = 1
    REBOOT = 2
    PANIC = 3
    STOPPED = 4


class Machine(Guest):
    """A running guest. Get one from ``create``, ``restore`` or ``fork``.

    It runs in a confined process of its own, unless ``in_process`` is set. Only then can it have
    a ``console``, an open file that gets the output of its serial port.
    """

    @staticmethod
    @Operation
    def create(
        kernel: Path,
        *,
        initrd: Path | None = None,
        cmdline: str | None = None,
        cpus: int = 1,
        memory: Size = "512M",
        memory_limit: Size | None = None,
        disks: Sequence[str] = (),
        networks: Sequence[str] = (),
        console: File | None = None,
        in_process: bool = False,
    ) -> "Machine":
        """Boots a kernel. Disks and networks are written as for ``vmm run``."""
        how = options(
            kernel=kernel,
            initrd=initrd,
            cmdline=cmdline,
            cpus=cpus,
            memory=size(memory),
            memory_limit=size(memory_limit),
            disk=disks,
            net=networks,
            console=console,
            vmm=program(in_process),
        )
        return Machine(_native.create(how))

    @staticmethod
    @Operation
    def restore(
        snapshot: Path,
        *,
        memory_limit: Size | None = None,
        disks: Sequence[str] = (),
        networks: Sequence[str] = (),
        console: File | None = None,
        in_process: bool = False,
    ) -> "Machine":
        """Starts a guest from a directory, or from a URL in a store.

        Disks and networks take the places of the saved ones, in order.
        """
        how = options(
            memory_limit=size(memory_limit),
            disk=disks,
            net=networks,
            console=console,
            vmm=program(in_process),
        )
        return Machine(_native.restore(os.fsencode(snapshot), how))

    @Operation
    def fork(
        self,
        count: int = 1,
        *,
        memory_limit: Size | None = None,
        networks: Sequence[str] = (),
        console: File | None = None,
        independent: bool = False,
    ) -> list["Machine"]:
        """Makes copies of the guest, which close with it unless they are ``independent``."""
        how = options(memory_limit=size(memory_limit), net=networks, console=console)
        return self._fork(count, independent, how)

    @Operation
    def wait(self, timeout: float | None = None) -> End:
        """Waits for the run to end, or raises ``TimedOutError`` after that many seconds."""
        return End(call(self._handle, _native.Handle.wait, options(timeout=seconds(timeout))))

    def send_input(self, data: bytes) -> int:
        """Queues input for the console of a machine in this process. Returns how much fitted."""
        return self._handle.send_input(data)
