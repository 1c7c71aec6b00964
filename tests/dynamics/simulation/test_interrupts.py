"""Ctrl-C comes out as KeyboardInterrupt, even from the Python that numba runs around a kernel."""

import signal
import subprocess
import sys

import pytest

import allocation as al
import dynamics
from tests.paths import ROOT

MODEL = al.Bernoulli([0.5, 0.4, 0.3])


@pytest.fixture(autouse=True)
def listening():
    """A background job starts deaf to Ctrl-C."""
    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    yield
    signal.signal(signal.SIGINT, before)


def interrupt(job, function, number):
    """Run a job, and press Ctrl-C as it enters a Python function for the so-manyth time."""
    calls = []

    def watch(frame, event, value):
        if event == "call" and frame.f_code.co_name == function:
            calls.append(None)
            if len(calls) == number:
                signal.raise_signal(signal.SIGINT)

    sys.setprofile(watch)
    try:
        job()
    finally:
        sys.setprofile(None)


@pytest.mark.parametrize(
    ("job", "function"),
    [
        (lambda: dynamics.flow(MODEL), "_numba_unpickle"),
        (lambda: dynamics.simulate(MODEL, budget=9, runs=1), "cast"),
        (lambda: dynamics.sweep({"coins": MODEL}, budgets=[9], runs=1), "cast"),
    ],
    ids=["flow", "simulate", "sweep"],
)
def test_at_the_edge_of_compiled_code(job, function):
    job()
    for number in range(1, 4 if function == "cast" else 30):
        with pytest.raises(KeyboardInterrupt):
            interrupt(job, function, number)
    assert signal.getsignal(signal.SIGINT) is signal.default_int_handler


IN_THREADS = """
import _thread, signal, threading
import allocation as al, dynamics, joblib

signal.signal(signal.SIGINT, signal.default_int_handler)
models = {"coins": al.Bernoulli([0.5, 0.4])}
dynamics.sweep(models, budgets=[10], runs=1)
threading.Timer(0.3, _thread.interrupt_main).start()
try:
    with joblib.parallel_config(backend="threading", n_jobs=2):
        dynamics.sweep(models, budgets=[10**13, 10**14], runs=4)
except KeyboardInterrupt:
    print("interrupted")
"""


def test_a_sweep_in_threads_lets_the_program_end():
    command, root = [sys.executable, "-c", IN_THREADS], ROOT
    assert subprocess.check_output(command, cwd=root, timeout=180).strip() == b"interrupted"
