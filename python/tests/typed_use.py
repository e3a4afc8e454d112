"""mypy checks that a user's program gets these types. Nothing runs it."""

from typing import assert_type

import kvmcore


async def use() -> None:
    with kvmcore.Sandbox.create("python.tar", memory="2G") as box:
        assert_type(box.fork(8), list[kvmcore.Sandbox])
        assert_type(box.exec(["true"], timeout=10).stdout, str)
        assert_type(await box.files.read.aio("/file"), bytes)
        box.exec(["true"], timeout="soon")  # type: ignore[arg-type]
    async with await kvmcore.Machine.create.aio("vmlinuz") as machine:
        assert_type(await machine.wait.aio(), kvmcore.End)
