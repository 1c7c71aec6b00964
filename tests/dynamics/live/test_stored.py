"""An experiment of each kind, as the first release saved it. Never write these again.

Each line of the file has the saved document, and what that release said of the experiment.
"""

import json

import numpy as np
import pytest

import allocation as al
from allocation.solvers.problem import pose
from dynamics import Experiment
from dynamics.rules import loop
from dynamics.rules import stopping as stopping
from dynamics.rules import tracker as tracker
from dynamics.rules.bridge import Bridge
from experiments.references.structured_examples import examples
from tests.paths import STORED

LINES = (STORED / "experiments-1.jsonl").read_text().splitlines()
CASES = {case["name"]: case for case in map(json.loads, LINES)}
TRUTHS = {name: pose(*example).model for name, example in examples().items()} | {
    "gaussian": al.Gaussian([2, 1, 0], [1, 0.5, 0.8]),
    "unknown sd": al.GaussianUnknownSd([2, 1, 0], [1, 0.5, 0.8]),
    "poisson": al.Poisson([6, 3, 1]),
    "exponential": al.Exponential([9, 3, 1]),
}


@pytest.fixture(autouse=True)
def interpreted(monkeypatch):
    """A few steps take less time than compiling the loop for each family and rule."""
    monkeypatch.setattr(loop, "compiled_plan", loop.plan)
    monkeypatch.setattr(Bridge, "lay", lambda bridge: tracker.lay(bridge.tracker))
    monkeypatch.setattr(Bridge, "stops", lambda bridge, rule: stopping.stops(bridge.tracker, rule))
    with np.errstate(all="ignore"):
        yield


def in_turn(state, rng):
    state.memory["next"] += 1
    return state.memory["next"] % len(state.counts)


def contains(new, old):
    if isinstance(old, list):
        return len(new) == len(old) and all(map(contains, new, old))
    if not isinstance(old, dict):
        return new == old
    return all(contains(new[key], value) for key, value in old.items())


@pytest.mark.parametrize("name", CASES)
def test_it_opens_whole_and_goes_on(name, tmp_path):
    case, path, rng = CASES[name], tmp_path / "state", np.random.default_rng(1)
    truth = TRUTHS.get(name, al.Bernoulli([0.9, 0.6, 0.35, 0.1]))
    old, rule = case["file"], in_turn if name == "function" else None
    path.write_text(json.dumps(old))
    e = Experiment.load(path, rule)
    assert (e.counts.tolist(), e.pending.tolist()) == (case["counts"], case["pending"])
    assert (e.done, e.answer, e.names) == (case["done"], case["answer"], old["names"])

    e.save(path)
    new = json.loads(path.read_text())
    assert new["version"] == 2
    for key in old.keys() - {"version", "checksum", "names", "pending"}:
        assert contains(new[key], old[key]), key

    with Experiment.locked(path, rule) as e:
        names = e.names or list(range(truth.actions))
        batch = [names[arm] for arm in np.repeat(range(truth.actions), e.pending)]
        batch += e.ask(10, context=None if truth.arrivals is None else 0)
        e.tell(batch, [truth.draw(names.index(arm), rng) for arm in batch])
    e = Experiment.load(path, rule)
    assert (e.counts.sum(), e.pending.sum()) == (sum(case["counts"]) + len(batch), 0)
