"""Sandboxes, which need Linux as a guest and so the lab. Their root is BusyBox."""

import asyncio
import io
import os
from pathlib import Path

import pytest
from support import children, ctrl_c_once, eventually, has_a_call_under_way

import kvmcore
from kvmcore import Sandbox

ROOT = Path(os.environ["KVMCORE_ROOT"])


@pytest.fixture(scope="module", params=[False, True], ids=["confined", "in_process"])
def in_process(request):
    return request.param


@pytest.fixture(scope="module")
def box(in_process):
    options = {"env": {"WHO": "-a b=c"}, "hostname": "first", "workdir": "/etc"}
    with Sandbox.create(ROOT, memory="256M", in_process=in_process, **options) as made:
        yield made


def sleeps(box):
    return box.exec(["pidof", "sleep"]).returncode == 0


def test_runs_commands(box):
    assert box.exec(["cat"], stdin="h\xe9\n").stdout == "h\xe9\n"
    assert box.exec("echo $WHO $MORE; pwd", env={"MORE": "1"}).stdout == "-a b=c 1\n/etc\n"
    assert box.exec(["echo", "$WHO", "[a,b]"]).stdout == "$WHO [a,b]\n"
    assert box.exec("echo oops >&2; exit 3") == kvmcore.Result(3, b"", b"oops\n")


def test_variables_stand_on_no_command_line(box, in_process):
    lines = [Path(f"/proc/{child}/cmdline").read_bytes() for child in children()]
    assert in_process or any(b"--hostname=first" in line for line in lines)
    assert not any(b"WHO" in line for line in lines)


def test_a_commands_errors_name_the_cause(box):
    with pytest.raises(kvmcore.CommandError, match=r"exited with 3.*oops"):
        box.exec("echo oops >&2; exit 3", check=True)
    with pytest.raises(FileNotFoundError, match="no-such-program"):
        box.exec(["no-such-program"])
    with pytest.raises(kvmcore.CommandTimeoutError) as late:
        box.exec("echo begun; sleep 100", timeout=2)
    assert late.value.result.stdout == "begun\n"
    with pytest.raises(ValueError, match="empty"):
        box.exec([])


def test_streams_go_to_and_from_files(box, tmp_path):
    data = os.urandom(300_000)
    (tmp_path / "in").write_bytes(data)
    with open(tmp_path / "in", "rb") as source, open(tmp_path / "out", "wb") as target:
        target.write(b"first")
        assert box.exec(["cat"], stdin=source, stdout=target).stdout == ""
    assert (tmp_path / "out").read_bytes() == b"first" + data
    with pytest.raises(kvmcore.InvalidArgumentError, match="descriptor"):
        box.exec(["cat"], stdin=io.BytesIO())
    with open("/dev/full", "wb") as full, pytest.raises(kvmcore.ExhaustedError, match="output"):
        box.exec(["echo"], stdout=full)


def test_writes_reads_and_copies_files(box, tmp_path):
    box.files.write("/script", "#!/bin/sh\nmkdir /out; cp /in/* /out", mode=0o700)
    (tmp_path / "in").mkdir()
    (tmp_path / "in/file").write_bytes(b"\0\xff")
    box.files.copy_in(tmp_path / "in", "/")
    box.exec(["/script"], check=True)
    box.files.copy_out("/out", tmp_path)
    assert (tmp_path / "out/file").read_bytes() == box.files.read("/out/file") == b"\0\xff"
    with pytest.raises(FileNotFoundError, match="/none"):
        box.files.read("/none")


def test_ctrl_c_and_a_cancelled_task_kill_the_command(box):
    with ctrl_c_once(lambda: has_a_call_under_way() and sleeps(box)):
        box.exec(["sleep", "1000"])
    assert eventually(lambda: not sleeps(box))

    async def main():
        task = asyncio.create_task(box.exec.aio(["sleep", "1000"]))
        assert await asyncio.to_thread(eventually, lambda: sleeps(box))
        task.cancel()
        await asyncio.wait([task])

    asyncio.run(main())
    assert eventually(lambda: not sleeps(box))


def test_children_and_clones_go_their_own_ways(box, in_process, tmp_path):
    box.files.write("/note", "parent's")
    one, other = box.fork(2, hostname="child")
    one.files.write("/note", "one's")
    assert other.exec("hostname; cat /note").stdout == "child\nparent's"

    one.save(tmp_path)
    with Sandbox.restore(tmp_path, image=ROOT, in_process=in_process) as clone:
        assert clone.files.read("/note") == b"one's"
    assert box.exec("hostname; cat /note").stdout == "first\nparent's"


def test_a_missing_image_is_named(in_process):
    with pytest.raises(FileNotFoundError, match=r"none\.tar"):
        Sandbox.create("none.tar", in_process=in_process)


def test_ctrl_c_during_a_conversion_leaves_no_draft(tmp_path):
    images = tmp_path / "images"
    images.mkdir()
    (images / "guest").symlink_to(Path.home() / ".cache/kvmcore/images/guest")
    (tmp_path / "root").mkdir()
    (tmp_path / "root/large").touch()
    os.truncate(tmp_path / "root/large", 8 << 30)
    before = children()
    with ctrl_c_once(lambda: any(images.glob("*.partial/*"))):
        Sandbox.create(tmp_path / "root", image_dir=images)
    assert (children(), list(images.glob("*.partial"))) == (before, [])
