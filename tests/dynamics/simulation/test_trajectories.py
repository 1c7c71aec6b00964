import numpy as np
import pytest

import allocation as al
import dynamics
from dynamics.rules.names import Setting
from dynamics.simulation.trajectories import Trajectories, fill

MODEL = al.Bernoulli([0.8, 0.5, 0.3])


def filled(models, rule, delta, length, limit):
    tapes, setting = (
        Trajectories.blank(len(models), length, 3, ()),
        Setting(al.BestArm(), delta, "mixture"),
    )
    fill(tapes, models, rule, setting, limit, np.random.default_rng(0))
    return tapes


def test_the_evidence_and_the_verdicts_follow_from_what_was_recorded():
    models = [al.Bernoulli(means) for means in np.random.default_rng(0).random((20, 3))]
    tapes, checked = filled(models, "kkt-ids", None, 30, 30), 0
    assert np.isnan(tapes.evidence[:, :3]).all()
    for run, model in enumerate(models):
        for t in range(3, 31):
            actions, outcomes = tapes.actions[run, :t], tapes.outcomes[run, :t]
            counts = np.bincount(actions)
            means = np.bincount(actions, outcomes) / counts
            if (means == means.max()).sum() == 1:
                rate = al.pitfalls(al.Bernoulli(means)).rate(counts)
                assert tapes.evidence[run, t] == pytest.approx(rate)
                assert tapes.right[run, t] == (means.argmax() == model.means.argmax())
                checked += 1
        assert tapes.counts[run].tolist() == counts.tolist()
    assert checked > 300


def test_runs_that_outlast_their_tapes_stop_when_those_of_simulate_do():
    tapes = filled([MODEL] * 2000, "kkt-ids", 0.1, 10, 10**6)
    expected = dynamics.simulate(MODEL, delta=0.1, runs=2000).samples
    assert tapes.stopped.all()
    assert abs(tapes.times.mean() - expected.mean) < 2.5 * (expected.high - expected.mean)


def test_a_given_history_is_played_back_whatever_the_model():
    tapes = Trajectories.blank(1, 60, 3, ())
    tapes.actions[0], tapes.outcomes[0] = [0, 1, 2] * 20, [0, 0, 1] * 20
    setting = Setting(al.BestArm(), 0.1, "mixture")
    fill(tapes, [MODEL], "kkt-ids", setting, 1000, np.random.default_rng(0), given=[60])

    live = dynamics.Experiment(al.Bernoulli, 3, delta=0.1)
    while not live.done:
        live.tell(arm := int(live.counts.sum() % 3), arm == 2)
    assert tapes.counts[0].tolist() == live.counts.tolist()
    assert (tapes.stopped[0], tapes.correct[0]) == (True, False)
