import subprocess
import sys
import time

import joblib
import pytest

import allocation as al
import dynamics
from dynamics.simulation import sweeps
from tests.paths import ROOT

INSTANCES = {
    "best": al.Bernoulli([0.7, 0.5, 0.4]),
    "top two": (al.Bernoulli([0.7, 0.5, 0.2]), al.BestK(2)),
}
GRID = {"rules": ["kkt-ids", "kkt-0.5"], "deltas": [0.1, 0.01], "runs": 20}


def test_each_cell_is_its_own_simulation():
    found = dynamics.sweep(INSTANCES, **GRID)
    alone = dynamics.simulate(*INSTANCES["top two"], "kkt-0.5", delta=0.01, runs=20)
    assert (found.results["top two", "kkt-0.5", 0.01].counts == alone.counts).all()
    assert found.table()["samples"].iloc[-1] == alone.samples.mean
    assert len(repr(found).splitlines()) == 9


def test_a_killed_sweep_resumes(tmp_path, monkeypatch):
    model = {"coins": al.Bernoulli([0.7, 0.5])}
    dynamics.sweep(model, budgets=[5], runs=1)  # so that the child finds compiled code
    code = (
        "import sys, allocation as al, dynamics; model = {'coins': al.Bernoulli([0.7, 0.5])};"
        "dynamics.sweep(model, budgets=[10, 20, 10**13], runs=5, folder=sys.argv[1])"
    )
    with subprocess.Popen([sys.executable, "-c", code, tmp_path], cwd=ROOT) as child:
        while len(list(tmp_path.glob("*.npz"))) < 2 and child.poll() is None:
            time.sleep(0.05)
        child.kill()

    ran = []
    monkeypatch.setattr(
        sweeps, "simulate", lambda **job: ran.append(job) or dynamics.simulate(**job)
    )
    resumed = dynamics.sweep(model, budgets=[10, 20, 30], runs=5, folder=tmp_path)
    assert [job["budget"] for job in ran] == [30]
    assert resumed.table().equals(dynamics.sweep(model, budgets=[10, 20, 30], runs=5).table())


def test_a_change_to_anything_is_simulated_afresh(tmp_path):
    def always(arm):
        return lambda state, rng: arm

    for means, arm, seed in (
        ([2, 1], 0, 0),
        ([3, 1], 0, 0),
        ([3, 1], 1, 0),
        ([3, 1], 1, 1),
        ([3, 1], 1, 1),
    ):
        instance = {"same name": al.Exponential(means)}
        dynamics.sweep(instance, [always(arm)], budgets=[5], runs=1, seed=seed, folder=tmp_path)
    assert len(list(tmp_path.iterdir())) == 4


def test_a_dask_cluster_gives_the_same_table(tmp_path):
    from distributed import Client, LocalCluster

    local = dynamics.sweep(INSTANCES, **GRID)
    settings = {"n_workers": 2, "threads_per_worker": 1, "dashboard_address": None}
    with LocalCluster(host="127.0.0.1", **settings) as cluster, Client(cluster) as client:
        with joblib.parallel_config(backend="dask"):
            spread = dynamics.sweep(INSTANCES, **GRID, folder=tmp_path)
        done = client.run(lambda dask_worker: dask_worker.state.executed_count)
    assert sum(done.values()) == len(list(tmp_path.iterdir())) == 8
    assert spread.table().equals(local.table())


def test_deltas_and_budgets_exclude_each_other():
    with pytest.raises(ValueError, match="not both"):
        dynamics.sweep(INSTANCES, deltas=[0.1], budgets=[10])


def test_a_stored_sweep_follows_a_function_in_its_model(tmp_path):
    def counts(prices):
        model = {"priced": al.CostAware(al.Gaussian([1, 0]), lambda means: prices)}
        found = dynamics.sweep(model, budgets=[60], runs=1, folder=tmp_path)
        return found.results["priced", "kkt-ids", 60].counts[0]

    assert counts([1, 100]).argmax() == counts([1, 100]).argmax() == 0
    assert counts([100, 1]).argmax() == 1
    assert len(list(tmp_path.iterdir())) == 2


@pytest.mark.parametrize("option", [{"delta": 0.2}, {"rule": "uniform"}, {"budget": 10}])
def test_an_option_may_not_override_the_grid(option):
    with pytest.raises(ValueError, match="a sweep takes"):
        dynamics.sweep(INSTANCES, **option)
