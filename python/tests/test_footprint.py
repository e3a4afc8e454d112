"""Machines leave the process as they found it."""

import gc
import os

from support import BUILD, both_ways, eventually, status_of

from kvmcore import Machine

WARM_UP = 50
MACHINES = 1000
SLACK_KIB = 256  # A quarter of a KiB for each machine.


def count_of(kind):
    return len(os.listdir(f"/proc/self/{kind}"))


def memory():
    gc.collect()
    return int(status_of("self", "RssAnon"))


@both_ways
def test_a_thousand_machines_leave_memory_threads_and_descriptors_as_they_were(in_process):
    def make_and_destroy(count):
        for _ in range(count):
            with Machine.create(BUILD / "guests/counter", memory="16M", in_process=in_process):
                pass

    threads, descriptors = count_of("task"), count_of("fd")
    make_and_destroy(WARM_UP)
    before = memory()
    make_and_destroy(MACHINES)
    after = memory()

    print(f"{before} KiB before, {after} KiB after; {threads} threads, {descriptors} descriptors")
    assert after - before < SLACK_KIB
    assert count_of("fd") == descriptors
    assert eventually(lambda: count_of("task") == threads)
