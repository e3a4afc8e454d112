"""Machines, with a small guest on this host's own KVM."""

import logging
import os
import pickle

import pytest
from support import (
    both_ways,
    children,
    idle,
    status_of,
)

import kvmcore
from kvmcore import End, Machine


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
