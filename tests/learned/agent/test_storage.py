import os
import pickle

import pytest
import safetensors.torch
import torch

import learned
from learned.agent import storage
from tests.learned.helpers import QUICK, Lamps, same_weights

TASK = learned.BinarySearch(4)


@pytest.fixture
def agent(tmp_path):
    return learned.train(TASK, budget=2, folder=tmp_path, **QUICK)


def contents(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir()}


def test_an_agent_comes_back_as_it_was(agent, tmp_path):
    loaded = learned.load(tmp_path)
    assert same_weights(loaded, agent)
    assert (loaded.plan, loaded.effort) == (agent.plan, agent.effort)
    calibrated = learned.pretrained("binary-search-8")
    calibrated.save(tmp_path / "copy")
    assert learned.load(tmp_path / "copy").calibration == calibrated.calibration


def test_a_users_task_must_be_passed_and_must_match(tmp_path):
    agent = learned.train(Lamps(3), budget=2, rule=[2, 0], folder=tmp_path, **QUICK)
    assert learned.load(tmp_path, Lamps(3)).plan.rule == agent.plan.rule
    with pytest.raises(ValueError, match="pass it as task="):
        learned.load(tmp_path)
    with pytest.raises(ValueError, match=r"lamps=3\), not user.Lamps\(lamps=4"):
        learned.load(tmp_path, Lamps(4))


@pytest.mark.usefixtures("agent")
@pytest.mark.parametrize("kept", ["agent", "checkpoint"])
@pytest.mark.parametrize(
    ("task", "changes", "message"),
    [
        (learned.BinarySearch(8), {}, r"size=4\), not BinarySearch\(size=8"),
        (learned.Room(), {}, "not Room"),
        (TASK, {"width": 16}, "width 8, not 16"),
        (TASK, {"seed": 1}, "seed 0, not 1"),
    ],
)
def test_another_run_never_overwrites_a_folder(tmp_path, kept, task, changes, message):
    (tmp_path / f"{'agent' if kept == 'checkpoint' else 'checkpoint'}.safetensors").unlink()
    before = contents(tmp_path)
    with pytest.raises(ValueError, match=message):
        learned.train(task, budget=2, folder=tmp_path, **QUICK | changes)
    assert contents(tmp_path) == before


@pytest.mark.usefixtures("agent")
@pytest.mark.parametrize(
    "damage",
    [
        lambda data: b"",
        lambda data: data[:-10],
        lambda data: data[:-1] + bytes([data[-1] ^ 1]),
        lambda data: data.replace(b"size=4", b"size=5"),
        lambda data: pickle.dumps({"weights": [1.0]}),
        lambda data: safetensors.torch.save({"weights": torch.ones(1)}),
    ],
    ids=["empty", "cut", "one bit", "manifest", "pickle", "foreign"],
)
def test_a_damaged_file_is_refused_and_left_alone(tmp_path, damage):
    for name, use in {
        "checkpoint": lambda: learned.train(TASK, budget=2, folder=tmp_path, **QUICK),
        "agent": lambda: learned.load(tmp_path),
    }.items():
        path = tmp_path / f"{name}.safetensors"
        path.write_bytes(damage(path.read_bytes()))
        before = contents(tmp_path)
        with pytest.raises(ValueError, match=rf"{name}\.safetensors is (damaged|not a saved)"):
            use()
        assert contents(tmp_path) == before


def test_another_version_or_kind_of_file_is_named(agent, tmp_path, monkeypatch):
    with pytest.raises(ValueError, match="not a saved ICPE agent"):
        learned.load(tmp_path / "checkpoint.safetensors")
    with monkeypatch.context() as patch:
        patch.setattr(storage, "VERSION", 2)
        agent.save(tmp_path / "newer")
    with pytest.raises(ValueError, match="format version 2"):
        learned.load(tmp_path / "newer")


def test_a_failed_write_keeps_the_old_file(agent, tmp_path, monkeypatch):
    def full_disk(descriptor):
        raise OSError(28, "No space left on device")

    before = contents(tmp_path)
    monkeypatch.setattr(os, "fsync", full_disk)
    with pytest.raises(OSError, match="No space"):
        learned.pretrained("binary-search-8").save(tmp_path / "agent.safetensors")
    assert contents(tmp_path) == before
