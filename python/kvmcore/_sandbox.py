"""A guest that runs a container image or a directory, and takes commands."""

import os
import shlex
from collections.abc import Mapping, Sequence

from kvmcore import _native
from kvmcore._errors import CommandError, CommandTimeoutError
from kvmcore._files import Files
from kvmcore._guest import Guest, call
from kvmcore._operation import Operation
from kvmcore._options import (
    File,
    Path,
    Size,
    as_bytes,
    options,
    program,
    seconds,
    size,
    variables,
    words,
)
from kvmcore._result import Result

_SHOWN_CHARACTERS = 500  # Of a failed command and of its errors, in the exception's message.


class Sandbox(Guest):
    """A running sandbox. Get one from ``create``, ``restore`` or ``fork``.

    It runs in a confined process of its own, unless ``in_process`` is set.
    """

    def __init__(self, handle: _native.Handle) -> None:
        super().__init__(handle)
        self.files = Files(handle)

    @staticmethod
    @Operation
    def create(
        image: Path,
        *,
        cpus: int = 1,
        memory: Size = "512M",
        memory_limit: Size | None = None,
        networks: Sequence[str] = (),
        shares: Sequence[str] = (),
        env: Mapping[str, str] | None = None,
        user: str | None = None,
        workdir: Path | None = None,
        hostname: str | None = None,
        image_dir: Path | None = None,
        in_process: bool = False,
    ) -> "Sandbox":
        """Boots a directory, a tar file, a disk image, a container image or a docker:// name.

        The image's own command is not run. Networks and shares are written as for ``vmm run``.
        """
        how = options(
            root=image,
            cpus=cpus,
            memory=size(memory),
            memory_limit=size(memory_limit),
            net=networks,
            share=shares,
            env=variables(env),
            user=user,
            workdir=workdir,
            hostname=hostname,
            image_dir=image_dir,
            vmm=program(in_process),
        )
        return Sandbox(_native.create(how))

    @staticmethod
    @Operation
    def restore(
        snapshot: Path,
        *,
        memory_limit: Size | None = None,
        networks: Sequence[str] = (),
        hostname: str | None = None,
        image: Path | None = None,
        image_dir: Path | None = None,
        in_process: bool = False,
    ) -> "Sandbox":
        """Starts a sandbox from a directory, or from a URL in a store.

        On another host, give the same ``image`` again, unless it was saved ``with_disks``.
        """
        how = options(
            memory_limit=size(memory_limit),
            net=networks,
            hostname=hostname,
            root=image,
            image_dir=image_dir,
            vmm=program(in_process),
        )
        return Sandbox(_native.restore(os.fsencode(snapshot), how))

    @Operation
    def fork(
        self,
        count: int = 1,
        *,
        memory_limit: Size | None = None,
        networks: Sequence[str] = (),
        hostname: str | None = None,
        independent: bool = False,
    ) -> list["Sandbox"]:
        """Makes copies of the sandbox, which close with it unless they are ``independent``."""
        how = options(memory_limit=size(memory_limit), net=networks, hostname=hostname)
        return self._fork(count, independent, how)

    @Operation
    def exec(
        self,
        command: str | Sequence[Path],
        *,
        stdin: str | bytes | File | None = None,
        stdout: File | None = None,
        stderr: File | None = None,
        env: Mapping[str, str] | None = None,
        user: str | None = None,
        workdir: Path | None = None,
        timeout: float | None = None,
        check: bool = False,
    ) -> Result:
        """Runs a list of arguments, or one string in the guest's shell, and waits for it.

        A stream goes to the open file that is given for it, and is otherwise gathered, up to
        256 MiB in all. After ``timeout`` seconds the command is killed, and
        ``CommandTimeoutError`` is raised. With ``check``, a failure raises ``CommandError``.
        """
        arguments = words(command)
        how = options(
            input=stdin if isinstance(stdin, File) else None,
            output=stdout,
            errors=stderr,
            env=variables(env),
            user=user,
            workdir=workdir,
            timeout=seconds(timeout),
        )
        data = b"" if isinstance(stdin, File) else as_bytes(stdin or b"")
        status, timed_out, output, errors = call(
            self._handle, _native.Handle.exec, arguments, data, how
        )

        result = Result(status, output, errors)
        if timed_out:
            raise CommandTimeoutError(f"{_show(arguments)} was killed after {timeout} s", result)
        if check and status != 0:
            last_words = result.stderr.strip()[-_SHOWN_CHARACTERS:]
            raise CommandError(f"{_show(arguments)} exited with {status}: {last_words!r}", result)
        return result


def _show(arguments: list[bytes]) -> str:
    return shlex.join(map(os.fsdecode, arguments))[:_SHOWN_CHARACTERS]
