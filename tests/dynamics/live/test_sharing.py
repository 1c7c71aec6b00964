"""No save, thread or process may drop another's results."""

import copy
import multiprocessing
import os
import pickle
import shutil
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest

import allocation as al
from dynamics import Experiment
from tests.paths import STORED


@pytest.fixture
def path(tmp_path):
    start().save(tmp_path / "state")
    return tmp_path / "state"


def start():
    return Experiment(al.Bernoulli, 2, seed=0)


def refused(e, path, cause):
    text, counts = path.read_text(), e.counts.tolist()
    with pytest.raises(ValueError, match=cause):
        e.save(path)
    assert path.read_text() == text
    e.save(spare := path.with_name("spare"))
    assert Experiment.load(spare).counts.tolist() == counts
    spare.unlink()


def test_starting_again_is_harmless_only_while_nothing_has_happened(path):
    start().save(path)
    with Experiment.locked(path) as e:
        e.tell(0, 1)
    refused(start(), path, "holds changes that this copy")
    refused(Experiment(al.Poisson, 3, counts=500, means=2), path, "not known to continue")


@pytest.mark.parametrize(
    "change",
    [lambda e: e.tell(0, 1), lambda e: e.ask(), Experiment.add_arm, lambda e: e.set_missing(0)],
)
@pytest.mark.parametrize("twin", [Experiment.load, lambda path: start()])
def test_the_second_of_two_copies_is_refused_though_their_data_agree(path, change, twin):
    first, second, idle = (twin(path) for _ in range(3))
    if twin is not Experiment.load:
        path.unlink()
    change(first), change(second)
    first.save(path)
    refused(second, path, "left as it is")
    refused(idle, path, "left as it is")


def test_a_backup_is_replaced_by_later_states_only(path):
    backup = path.with_name("backup")
    for _ in range(3):
        with Experiment.locked(path) as e:
            e.tell(0, 1)
            e.save(backup)
        with Experiment.locked(path) as e:
            e.tell(1, 1)
    assert Experiment.load(backup).counts.tolist() == [3, 2]
    refused(Experiment.load(backup), path, "holds changes")


def test_a_file_of_version_1_is_replaced_only_by_what_was_loaded_from_it(path):
    shutil.copy(STORED / "experiment-1.json", path)
    first, second = Experiment.load(path), Experiment.load(path)
    refused(Experiment(al.Bernoulli, first.names, al.BestK(2, 0.01)), path, "not known to continue")
    first.tell("red", 1)
    first.save(path)
    refused(second, path, "holds changes")


def test_a_block_that_raises_saves_nothing_and_frees_the_lock(path):
    def fail():
        with Experiment.locked(path) as e:
            e.ask(5)
            raise KeyError

    with pytest.raises(KeyError):
        fail()
    with Experiment.locked(path) as e:
        assert not e.pending.any()
    assert os.listdir(path.parent) == ["state"]


def test_a_missing_folder_is_not_made(tmp_path):
    with pytest.raises(FileNotFoundError):
        start().save(tmp_path / "absent/state")
    assert not os.listdir(tmp_path)


def tell_locked(path):
    for _ in range(15):
        with Experiment.locked(path) as e:
            e.tell(0, 1)


def tell_and_retry(path):
    told = 0
    while told < 15:
        e = Experiment.load(path)
        e.tell(0, 1)
        try:
            e.save(path)
        except ValueError:
            continue
        told += 1


@pytest.mark.skipif(sys.platform != "linux", reason="a fork saves compiling again")
@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
@pytest.mark.parametrize("worker", [tell_locked, tell_and_retry])
def test_processes_lose_nothing(path, worker):
    link = path.with_name("link")
    link.symlink_to(path)
    with multiprocessing.get_context("fork").Pool(3) as pool:
        pool.map(worker, [path, link, path], chunksize=1)
    assert Experiment.load(path).counts.tolist() == [45, 0]
    assert sorted(os.listdir(path.parent)) == ["link", "state"]


def test_threads_lose_nothing(path):
    e, interval = Experiment.load(path), sys.getswitchinterval()

    def work(thread):
        for turn in range(40):
            e.tell(e.ask(15), [1] * 15)
            e.tell(e.ask(), 1)
            if turn % 10 == thread:
                e.save(path)
        e.save(path)

    sys.setswitchinterval(1e-5)
    try:
        with ThreadPoolExecutor(4) as threads:
            list(threads.map(work, range(4)))
    finally:
        sys.setswitchinterval(interval)
    e = Experiment.load(path)
    assert (e.counts.sum(), e.pending.sum(), e.means.tolist()) == (4 * 40 * 16, 0, [1, 1])


@pytest.mark.parametrize("clone", [copy.deepcopy, lambda e: pickle.loads(pickle.dumps(e))])
def test_a_copy_goes_on_by_itself(clone):
    e = Experiment(al.Bernoulli, 2, counts=20, sums=[12, 8], seed=0)
    twin = clone(e)
    assert twin.ask(30) == e.ask(30)
    twin.tell([0, 1] * 99, [1, 0] * 99)
    assert (twin.done, e.done) == (True, False)
