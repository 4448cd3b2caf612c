"""When a kernel stops being interpreted, and what becomes of the processes that compile it."""

import multiprocessing
import signal
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from leanfit.compiled import clock, interpreter, kernel, machine_code, tiers
from leanfit.compiled.compilers import Compilers
from leanfit.compiled.decorators import vector_kernel
from leanfit.core.runtime import current_call, setting, using_threads

SOURCE = """
from leanfit.compiled.decorators import vector_kernel

@vector_kernel
def count(tally, turns):
    for _ in range(turns):
        for i in range(1):
            tally[i] += 1

@vector_kernel
def other(x):
    return x
"""
ENDLESS = 10**9  # for the interpreter


@pytest.fixture
def toy(tmp_path, monkeypatch):
    """New kernels, which a child process can import."""
    (tmp_path / "policy_toy.py").write_text(SOURCE)
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setenv("NUMBA_CACHE_DIR", str(tmp_path / "cache"))
    with setting(tiers.tier, tiers.AUTO):
        yield __import__("policy_toy")
    del sys.modules["policy_toy"]


@pytest.fixture
def children(monkeypatch):
    started, popen = [], subprocess.Popen

    def recording(*arguments, **keywords):
        started.append(popen(*arguments, **keywords))
        return started[-1]

    monkeypatch.setattr(subprocess, "Popen", recording)
    return started


@pytest.fixture
def no_children(monkeypatch):
    monkeypatch.setattr(sys, "frozen", True, raising=False)


def test_a_small_call_is_interpreted(toy, children):
    tally = np.zeros(1)
    toy.count(tally, 100)
    assert (tally[0], children, toy.count._dispatcher) == (100, [], None)


def test_a_large_call_is_never_interpreted(toy, no_children, monkeypatch):
    monkeypatch.setattr(tiers, "interpret", lambda *_: pytest.fail("interpreted"))
    tally = np.zeros(10**6)
    toy.count(tally, 3)
    assert tally[0] == 3


def test_many_small_calls_come_to_be_compiled(toy, no_children, monkeypatch):
    monkeypatch.setattr(tiers, "_START", 0.05)
    tally, calls = np.zeros(1), 0
    while toy.count._dispatcher is None:
        toy.count(tally, 1000)
        calls += 1
    assert calls > 1
    assert tally[0] == 1000 * calls


def test_a_long_call_starts_again_compiled_and_takes_no_time(toy, children):
    tally, threads = np.zeros(1, dtype=np.int64), threading.enumerate()
    with using_threads(2):
        before, began = clock.running_seconds(), time.monotonic()
        toy.count(tally, ENDLESS)
        assert clock.running_seconds() - before < (time.monotonic() - began) / 2
    assert tally[0] == ENDLESS
    assert [child.returncode is not None for child in children] == [True]
    assert threading.enumerate() == threads


def test_kernels_that_will_be_needed_are_compiled_side_by_side(toy, monkeypatch):
    both = threading.Barrier(2)

    def meet(*_):
        both.wait(60)

    monkeypatch.setattr(Compilers, "_compile", meet)
    with using_threads(2), setting(tiers.tier, tiers.COMPILED):
        current_call().rehearsal = lambda: toy.other(1)
        toy.count(np.zeros(1), 1)
    assert not both.broken


@pytest.mark.parametrize(("repeats", "started"), [(1, 0), (1e9, 1)])
def test_work_that_will_be_repeated_is_compiled_sooner(toy, monkeypatch, repeats, started):
    jobs = set()
    monkeypatch.setattr(Compilers, "start", lambda _, job: jobs.add(job))
    with using_threads(2), setting(tiers.repeats, repeats):
        for _ in range(2):
            toy.count(np.zeros(1), 1000)
    assert len(jobs) == started


@pytest.mark.skipif(sys.platform == "win32", reason="needs POSIX signals")
def test_ctrl_c_ends_the_compiler(toy, children, monkeypatch):
    monkeypatch.setattr("leanfit.compiled.compilers._PROGRAM", "import time; time.sleep(999)")
    monkeypatch.setattr(
        Compilers, "_use_idle_core", lambda _: children and signal.raise_signal(signal.SIGINT)
    )
    handler = signal.signal(signal.SIGINT, signal.default_int_handler)
    with pytest.raises(KeyboardInterrupt), using_threads(2):
        toy.count(np.zeros(10**6), 1)
    signal.signal(signal.SIGINT, handler)
    assert [child.returncode for child in children] == [-signal.SIGKILL]


@vector_kernel
def double(x):
    return 2 * x


def doubled(name):
    with setting(tiers.tier, name):
        return double(21)


@pytest.mark.skipif(sys.platform != "linux", reason="forking is only safe on Linux")
@pytest.mark.filterwarnings("ignore:.*multi-threaded:DeprecationWarning")
@pytest.mark.parametrize("busy", ["compiling", "loading", "interpreting"])
def test_a_fork_while_another_thread_is_busy(busy, toy, no_children):
    locks = {
        "compiling": machine_code.global_compiler_lock,
        "loading": kernel._loading,
        "interpreting": interpreter._turn,
    }
    holding = threading.Event()

    def hold():
        with locks[busy]:
            holding.set()
            time.sleep(0.3)

    with ThreadPoolExecutor(1) as threads:
        threads.submit(hold)
        holding.wait()
        with multiprocessing.get_context("fork").Pool(1) as pool:
            answers = pool.map_async(doubled, [tiers.INTERPRETED, tiers.COMPILED])
            assert answers.get(timeout=120) == [42, 42]
