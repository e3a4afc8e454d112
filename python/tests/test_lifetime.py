"""How calls and machines end: by closing, Ctrl-C, cancelling, and the end of Python."""

import asyncio
import os
import signal
import subprocess
import sys
import textwrap
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from support import (
    STOP,
    both_ways,
    children,
    ctrl_c_once,
    eventually,
    has_a_call_under_way,
    idle,
    status_of,
)

import kvmcore
from kvmcore import End, Machine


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


def run_python(script):
    preamble = f"import os, threading, kvmcore; idle = dict(kernel='{STOP}', cmdline='i')\n"
    command = [sys.executable, "-c", preamble + textwrap.dedent(script)]
    return subprocess.run(command, capture_output=True, text=True, timeout=60)


def test_python_exits_cleanly_under_a_daemon_threads_calls():
    ended = run_python("""
        machine = kvmcore.Machine.create(**idle)
        calls = threading.Semaphore(0)
        def call():
            while machine.counters():
                calls.release()
        for _ in range(4):
            threading.Thread(target=call, daemon=True).start()
        calls.acquire()""")
    assert (ended.returncode, ended.stderr) == (0, "")


def test_starts_from_a_process_that_has_no_standard_streams():
    ended = run_python("os.closerange(0, 3); kvmcore.Machine.create(**idle).close(); os._exit(7)")
    assert ended.returncode == 7


@both_ways
def test_outlasts_a_change_of_directory(in_process, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("disk").write_bytes(bytes(4096))
    with idle(disks=["disk,overlay"], in_process=in_process) as machine:
        monkeypatch.chdir("/")
        assert "disk0" in machine.fork()[0].counters()["disks"]


def test_a_close_during_a_fork_takes_the_children_too(monkeypatch):
    with idle() as parent:
        # As another thread could, just after the children have been made.
        monkeypatch.setattr(Machine, "__init__", closing_first(parent, Machine.__init__))
        with pytest.raises(kvmcore.StoppedError):
            parent.fork(2)
        assert children() == []


def closing_first(machine, function):
    def both(*arguments):
        machine._close()
        function(*arguments)

    return both


def test_closes_a_process_that_does_not_answer():
    with ThreadPoolExecutor() as pool, idle() as machine:
        os.kill(*children(), signal.SIGSTOP)
        asking = pool.submit(machine.counters)
        with pytest.raises(TimeoutError):
            asking.result(0.1)
        machine.close()
        assert isinstance(asking.exception(), kvmcore.StoppedError)
