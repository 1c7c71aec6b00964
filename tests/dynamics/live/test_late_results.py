"""Results that are pending or lost must not bias a stop, nor prevent one."""

import heapq
import itertools

import numpy as np
import pytest
from scipy import stats

import allocation as al
from dynamics import Experiment
from experiments.practice.live_habits import hides_failures, late_failures, lossy


def pool(e, truth, delay, seed, limit=20_000, after=lambda e: e):
    """Ask at each tick. A result comes `delay(arm, outcome, rng)` ticks later."""
    rng, flying = np.random.default_rng(seed), []
    for tick in range(limit):
        context = None if truth.arrivals is None else rng.choice(2, p=truth.arrivals)
        outcome = truth.draw(arm := e.ask(context=context), rng)
        assert context in (None, arm // (truth.actions // 2))
        heapq.heappush(flying, (tick + delay(arm, outcome, rng), tick, arm, outcome))
        while flying and flying[0][0] <= tick:
            e.tell(*heapq.heappop(flying)[2:])
        if (e := after(e)).done:
            break
    return e


def asked(e):
    return (e.counts + e.pending + e.lost).sum()


def test_failures_told_a_day_late_make_no_false_stop():
    assert sum(late_failures(seed).done for seed in range(20)) <= 1


def test_they_still_allow_a_true_one():
    runs = [late_failures(seed, (0.5, 0.6, 0.4)) for seed in range(5)]
    assert [(e.done, e.answer, e.pending.any()) for e in runs] == [(True, 1, True)] * 5


@pytest.mark.filterwarnings("ignore:The experiment can't stop")
@pytest.mark.parametrize("threshold", ["mixture", "heuristic"])
def test_one_arms_low_values_coming_late_make_no_false_stop(threshold):
    def delay(arm, outcome, rng):
        return 150 * (arm == 0 and outcome < 0.5)

    for seed in range(4):
        e = Experiment(al.Gaussian, 2, sd=1, seed=seed, delta=0.001, threshold=threshold)
        assert not pool(e, al.Gaussian([0, 0]), delay, seed, limit=800).done


@pytest.mark.parametrize("seed", range(6))
def test_a_stop_rests_on_the_results_of_all_asks_up_to_some_moment(seed, monkeypatch):
    """Each outcome is unique, so sums tell which of them were judged."""
    truth, log, judged = al.Gaussian([0.6, 0.1, 0]), [], []

    def delay(arm, outcome, rng):
        log.append(np.eye(3)[arm] * outcome)
        return rng.exponential(40 if outcome < 0 else 5)

    e, judge = Experiment(al.Gaussian, 3, seed=seed), Experiment._judge
    monkeypatch.setattr(
        Experiment, "_judge", lambda e, seen: (judged.append(seen.state()), judge(e, seen))
    )
    assert pool(e, truth, delay, seed).done
    for state in judged:
        assert state["sums"] == pytest.approx(np.sum(log[: int(sum(state["counts"]))], axis=0))


@pytest.mark.parametrize(
    "truth", [al.Bernoulli([0.7, 0.5, 0.3]), al.GaussianUnknownSd([1, 0.5], 1)]
)
def test_a_pool_of_workers_stops_with_few_extra_samples(truth):
    def total(wait):
        runs = [pool(Experiment(truth, seed=s), truth, lambda *_: wait, s) for s in range(40)]
        assert all(e.done and e.answer == 0 for e in runs)
        return np.mean([asked(e) for e in runs])

    assert total(8) < 1.3 * total(0)


def test_each_context_that_arrives_keeps_an_arm_open():
    truth = al.Contextual(al.Gaussian([[2, 0], [0, 2]]), [0.7, 0.3])
    e = pool(Experiment(truth, seed=0), truth, lambda *_: 12, 0, limit=400)
    assert (e.done, e.answer) == (True, [0, 1])


def test_saving_at_every_step_changes_nothing(tmp_path):
    def reloaded(e):
        e.save(tmp_path / "state")
        return Experiment.load(tmp_path / "state")

    truth = al.Bernoulli([0.9, 0.1])
    plain = pool(Experiment(truth, seed=0), truth, lambda *_: 9, 0)
    saved = pool(Experiment(truth, seed=0), truth, lambda *_: 9, 0, after=reloaded)
    assert (saved.done, saved.counts.tolist()) == (True, plain.counts.tolist())


@pytest.mark.parametrize("finish", [lambda e: e.tell("b", 0), lambda e: e.cancel("b")])
def test_the_last_pending_sample_is_named_and_awaited(finish):
    e = Experiment(al.Bernoulli, ["a", "b"])
    e.ask(100)
    e.tell(["a"] * 50 + ["b"] * 49, [1] * 50 + [0] * 49)
    assert (e.evidence.stop, e.done) == (True, False)
    (reason,) = e.withheld
    assert "Of b, 1 result must still come" in reason
    finish(e)
    assert (e.done, e.answer, e.withheld) == (True, "a", ())


def test_a_forgotten_sample_does_not_shut_its_arm_out():
    truth, ticks = al.Bernoulli([0.8, 0.2]), itertools.count()
    with pytest.warns(UserWarning, match="cancel any that never will"):
        e = pool(Experiment(truth), truth, lambda *_: 1e9 * (next(ticks) == 0), 0, limit=3000)
    assert not e.done
    assert e.counts.min() > 500


def test_uneven_losses_withhold_the_stop_until_they_are_declared(tmp_path):
    with pytest.warns(UserWarning, match="set_missing"):
        e = lossy(0, (0.6, 0.5), hides_failures)
    assert (e.done, e.evidence.stop, e.evidence.answer) == (False, True, 1)
    e.save(tmp_path / "state")
    e = Experiment.load(tmp_path / "state")
    (reason,) = e.withheld
    assert f"{e.lost[1] / (e.lost + e.counts)[1]:.1%} of the samples of arm 1 were lost" in reason
    e.set_missing(0)
    assert (e.done, e.answer, e.counts.sum()) == (True, 0, 6000)
    with pytest.raises(ValueError, match="already in the data"):
        e.set_missing(1)


def test_losses_may_be_declared_at_the_start():
    assert lossy(0, (0.6, 0.5), hides_failures, missing=False).answer == 0
    assert lossy(0, (0.7, 0.5), lambda arms, won: 0.5 * arms, missing="random").done
    with pytest.raises(ValueError, match="missing must be 'random' or an outcome"):
        Experiment(al.Bernoulli, 2, missing=-1)


def test_even_losses_withhold_nothing():
    assert all(lossy(seed, (0.6, 0.5, 0.3), lambda *_: 0.3, 60).done for seed in range(20))


@pytest.mark.parametrize("lost", range(0, 60, 4))
def test_losses_are_called_uneven_as_by_fishers_test(lost):
    e = Experiment(al.Bernoulli, 2)
    e.ask(400)
    e.cancel([0] * 10 + [1] * lost)
    e.tell([0] * 190 + [1] * (200 - lost), [0] * (390 - lost))
    p = stats.fisher_exact([[10, 190], [lost, 200 - lost]]).pvalue
    assert p < 0.01 if e.withheld else p > 1e-4


def test_samples_that_were_never_started_are_not_lost():
    e = Experiment(al.Bernoulli, 3, counts=1000, sums=[500, 490, 100])
    e.cancel(e.ask(1000))  # a whole batch, called off
    e.cancel(e.ask(), lost=False)
    e.cancel(2)  # never asked for
    assert not (e.lost + e.pending).any()
