"""What a command has done."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Result:
    """A command's exit status, as a shell gives it, and what it wrote."""

    returncode: int
    stdout_bytes: bytes
    stderr_bytes: bytes

    @property
    def stdout(self) -> str:
        """As UTF-8, with a replacement character for whatever is not."""
        return self.stdout_bytes.decode(errors="replace")

    @property
    def stderr(self) -> str:
        """As UTF-8, with a replacement character for whatever is not."""
        return self.stderr_bytes.decode(errors="replace")
