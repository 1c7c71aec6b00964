"""Files in each released format version must keep opening. Never write these again."""

import json

import dynamics
from tests.paths import STORED


def test_an_experiment_of_version_1():
    experiment = dynamics.Experiment.load(STORED / "experiment-1.json")
    assert experiment.counts.tolist() == [40, 50, 60]
    assert experiment.means.tolist() == [0.5, 0.4, 0.25]
    assert experiment.pending.tolist() == [0, 2, 2]
    assert (experiment.answer, experiment.done) == (["blue", "green"], False)


def test_a_tool_that_rewrites_the_json_does_not_damage_it(tmp_path):
    state = json.loads((STORED / "experiment-1.json").read_text())
    text = json.dumps(state, indent=2, sort_keys=True).replace(".0,", ",")
    (tmp_path / "state").write_text(text, encoding="utf-8-sig", newline="\r\n")
    loaded = dynamics.Experiment.load(tmp_path / "state")
    assert loaded.ask(9) == dynamics.Experiment.load(STORED / "experiment-1.json").ask(9)


def test_a_simulation_of_version_1():
    result = dynamics.Simulation.load(STORED / "simulation-1.npz")
    assert (result.rule, result.budget, result.delta) == ("kkt-ids", 10, None)
    assert result.counts.tolist() == [[5, 5], [4, 6]]
    assert result.path.p.tolist() == [[[0.5, 0.5], [0.5, 0.5]], [[0.5, 0.5], [0.4, 0.6]]]
