"""Machines, with a small guest on this host's own KVM."""

import asyncio
import logging
import os
import pickle
import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from support import (
    BUILD,
    both_ways,
    children,
    ctrl_c_once,
    eventually,
    has_a_call_under_way,
    status_of,
)

import kvmcore
from kvmcore import End, Machine

# It stops in the way that its command line names. With "i" it takes that letter from its input.
STOP = BUILD / "guests/stop"


def idle(**options):
    return Machine.create(STOP, **{"memory": "32M", "cmdline": "i", **options})


@both_ways
@pytest.mark.parametrize(
    ("way", "end"), [("p", End.POWER_OFF), ("r", End.REBOOT), ("v", End.PANIC)]
)
def test_says_how_a_run_has_ended(in_process, way, end):
    with idle(cmdline=way, in_process=in_process) as machine:
        assert machine.wait() == end
        with pytest.raises(kvmcore.StoppedError):
            machine.pause()


def test_has_a_console_only_in_this_process():
    reader, writer = os.pipe()
    with open(reader, "rb") as output, open(writer, "wb") as console:
        with idle(console=console, in_process=True) as machine:
            assert output.readline() == b"up\n"
            assert machine.send_input(b"r") == 1
            assert machine.wait() == End.REBOOT
        with pytest.raises(ValueError, match="console"):
            idle(console=console)


def test_runs_in_a_confined_process_of_its_own_by_default():
    with idle():
        (pid,) = children()
        assert status_of(pid, "Seccomp") == "2"
        assert os.getsid(pid) == pid  # A terminal's Ctrl-C is for Python to answer.


@both_ways
def test_errors_name_the_cause(in_process, tmp_path):
    with pytest.raises(FileNotFoundError, match="-no kernel"):
        Machine.create("-no kernel", in_process=in_process)
    with pytest.raises(kvmcore.NotFoundError, match="--help"):
        Machine.restore("--help", in_process=in_process)
    with pytest.raises(ValueError, match="lots"):
        idle(memory="lots", in_process=in_process)
    with pytest.raises(ValueError, match="255"):
        idle(cpus=256, in_process=in_process)
    with pytest.raises(ValueError, match="null character"):
        idle(cmdline="i\0", in_process=in_process)

    with idle(in_process=in_process) as machine:
        with pytest.raises(TimeoutError):
            machine.wait(0.01)
        with pytest.raises(ValueError, match="1024"):
            machine.fork(10**9)
        machine.save(tmp_path)
    with pytest.raises(kvmcore.StoppedError, match="closed"):
        machine.counters()
    (tmp_path / "state").write_bytes((tmp_path / "state").read_bytes()[:-9] + b"damaged!!")
    with pytest.raises(kvmcore.DamagedError, match="state"):
        Machine.restore(tmp_path, in_process=in_process)


def test_an_error_can_cross_to_another_process():
    sent = kvmcore.CommandTimeoutError("late", kvmcore.Result(137, b"\xff", b""))
    received = pickle.loads(pickle.dumps(sent))
    assert (str(received), received.result.stdout) == ("late", "\ufffd")
    assert isinstance(received, TimeoutError)


@both_ways
def test_is_saved_pushed_and_restored_under_a_limit(in_process, tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    with idle(in_process=in_process) as machine:
        machine.pause()
        machine.save(tmp_path / "a snapshot")
        machine.resume()
    kvmcore.push(tmp_path / "a snapshot", f"file://{tmp_path}/store/name")
    url = f"file://{tmp_path}/store/name"
    with Machine.restore(url, memory_limit=20 << 20, in_process=in_process) as clone:
        clone.set_memory_limit("17M")
        (child,) = clone.fork()
        assert child.counters()["pager"]["limit_bytes"] == 17 << 20


@both_ways
def test_warnings_are_logged(in_process, tmp_path, caplog):
    disk = tmp_path / "disk"
    disk.write_bytes(bytes(512))
    with idle(disks=[str(disk)], in_process=in_process) as machine:
        machine.save(tmp_path / "snapshot")
    os.utime(disk, (1, 1))
    with caplog.at_level(logging.WARNING, "kvmcore"):
        Machine.restore(tmp_path / "snapshot", in_process=in_process).close()
    assert "was written after the snapshot" in caplog.text


def test_children_close_with_their_parent_unless_they_are_independent():
    with idle() as parent:
        family = parent.fork(9)
        grandchildren = family.pop().fork()  # Their parent is gone at once.
        (independent,) = parent.fork(independent=True)
        assert len(children()) == 1 + len(family) + len(grandchildren) + 1
    assert len(children()) == 1
    assert independent.counters()
    del independent


@both_ways
def test_closing_ends_another_threads_call(in_process):
    with ThreadPoolExecutor() as pool, idle(in_process=in_process) as machine:
        waiting = pool.submit(machine.wait)
        assert eventually(waiting.running)
        with pytest.raises(TimeoutError):
            machine.wait(0.05)  # Neither would get here if the other held the GIL.
        machine.close()
        assert waiting.result() == End.STOPPED


@both_ways
def test_answers_ctrl_c(in_process):
    with idle(in_process=in_process) as machine:
        with ctrl_c_once(has_a_call_under_way):
            machine.wait()
        assert not has_a_call_under_way()
        assert machine.counters()


def test_ctrl_c_ends_a_start_that_hangs(tmp_path):
    os.mkfifo(tmp_path / "never")
    program = tmp_path / "vmm"
    program.write_text(f"#!/bin/sh\ncat '{tmp_path}/never'")
    program.chmod(0o755)
    with pytest.MonkeyPatch.context() as patch, ctrl_c_once(children):
        patch.setattr("kvmcore._vmm.PROGRAM", program)
        idle()


@both_ways
def test_has_forms_for_asyncio(in_process):
    async def main():
        made = Machine.create.aio(STOP, memory="32M", cmdline="i", in_process=in_process)
        async with await made as machine:
            waits = [child.wait.aio() for child in await machine.fork.aio(2)]
            with pytest.raises(TimeoutError):
                await asyncio.wait_for(asyncio.gather(*waits), 0.05)
            assert eventually(lambda: not has_a_call_under_way())

        cancelled = asyncio.create_task(Machine.create.aio(STOP, memory="32M", cmdline="i"))
        await asyncio.sleep(0)
        assert eventually(lambda: not has_a_call_under_way())  # The machine has been made.
        cancelled.cancel()
        await asyncio.wait([cancelled])
        assert children() == []

    asyncio.run(main())


def test_says_that_its_process_was_killed():
    with idle() as machine:
        os.kill(*children(), signal.SIGKILL)
        with pytest.raises(kvmcore.StoppedError, match="signal 9"):
            machine.wait()


@pytest.mark.parametrize("ending", ["os.kill(os.getpid(), 9)", "sys.exit(3)"])
def test_nothing_outlasts_python(ending, nothing_is_left_behind):
    script = f"""if True:
        import os, sys, kvmcore, support
        machine = kvmcore.Machine.create("{STOP}", memory="32M", cmdline="i")
        family = machine.fork(2)
        print(*support.children(), flush=True)
        {ending}"""
    here = Path(__file__).parent
    ended = subprocess.run([sys.executable, "-c", script], cwd=here, capture_output=True, text=True)
    pids = ended.stdout.split()
    assert (len(pids), ended.stderr) == (3, "")

    def runs(pid):
        try:
            return status_of(pid, "State") != "Z"
        except OSError:
            return False

    assert eventually(lambda: not any(map(runs, pids)))
    assert os.listdir(nothing_is_left_behind) == []


@both_ways
def test_a_child_of_os_fork_leaves_the_machine_alone(in_process):
    with idle(in_process=in_process) as machine:
        if (pid := os.fork()) == 0:
            machine.close()
            os._exit(0)
        assert os.waitpid(pid, 0) == (pid, 0)
        with pytest.raises(TimeoutError):
            machine.wait(0.05)
