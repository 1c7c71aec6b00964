"""Training and saving lose nothing, and refuse what is too large."""

import json
import shutil
import subprocess
import sys

import pytest
import safetensors.torch
import torch

import learned
from learned.training.folder import RunFolder
from learned.training.learner import Learner
from tests.learned.helpers import ENVIRONMENT, QUICK, same_weights
from tests.paths import STORED

TASK = learned.BinarySearch(4)


@pytest.mark.parametrize(
    "text",
    [
        '{"step": 1, "loss": 0.5}\n',
        '{"round": 1, "loss": 0.5}\n',
        '{"round": 1, "loss": 0.5}',
        "no line end",
        '{"round": 1, "seconds": 0.1, "inference_loss": 1.0}\n{"step": 1}\n',
    ],
)
def test_another_tools_metrics_are_left_alone(tmp_path, text):
    (tmp_path / "metrics.jsonl").write_text(text)
    with pytest.raises(ValueError, match=r"metrics\.jsonl is not the record of an ICPE run"):
        learned.train(TASK, budget=2, folder=tmp_path, **QUICK)
    assert [path.read_text() for path in tmp_path.iterdir()] == [text]


@pytest.mark.parametrize(
    "data",
    [
        b"notes",
        safetensors.torch.save({"weights": torch.ones(1)}),
        (STORED / "run-1/checkpoint.safetensors").read_bytes(),
    ],
    ids=["text", "another model", "checkpoint"],
)
def test_an_agent_replaces_only_an_agent_or_an_empty_file(tmp_path, data):
    agent, path = learned.pretrained("binary-search-8"), tmp_path / "file"
    path.write_bytes(data)
    with pytest.raises(ValueError, match="not replaced"):
        agent.save(path)
    assert path.read_bytes() == data
    path.write_bytes(b"")
    learned.pretrained("room").save(path)
    agent.save(path)
    assert same_weights(learned.load(path), agent)


@pytest.mark.parametrize(
    ("task", "options", "message"),
    [
        (learned.BinarySearch(10**6), {}, "actions must be .* to 100000"),
        (learned.BinarySearch(10**5), {"budget": 17}, "GB: lower batch"),
        (learned.Room(10**6), {}, "horizon must be"),
        (learned.GaussianBandit(3, horizon=10**9), {}, "horizon must be"),
        (learned.GaussianBandit(3), {"budget": 10**9}, "GB: lower batch, the horizon"),
        (learned.GaussianBandit(3, horizon=500), {"budget": None, "delta": 1e-5}, "raise delta"),
        *((TASK, {name: 10**9}, name) for name in ("episodes", "batch", "replay", "width")),
        *((TASK, {name: 10**9}, name) for name in ("rounds", "updates", "layers", "threads")),
        (TASK, {"q_width": 10**400}, "width"),
    ],
)
def test_too_large_a_run_is_refused_before_it_starts(tmp_path, task, options, message):
    with pytest.raises(ValueError, match=message):
        learned.train(task, folder=tmp_path / "run", **{"budget": 2} | options)
    assert not list(tmp_path.iterdir())


def test_too_many_episodes_or_arms_are_refused():
    agent = learned.pretrained("binary-search-256")
    for call in agent.evaluate, agent.frontier, lambda n: agent.calibrated(0.1, n):
        with pytest.raises(ValueError, match=r"episodes must be .* to 10000000"):
            call(10**9)
    for call in agent.evaluate, lambda n: learned.best_fixed(agent, 2, episodes=n):
        with pytest.raises(ValueError, match="limit on cpu is 16 GB"):
            call(10**7)
    with pytest.raises(ValueError, match=r"arms must be .* to 4096"):
        learned.GaussianBandit(10**10)
    with pytest.raises(ValueError, match="ask for fewer runs or instances"):
        learned.compare(learned.pretrained("gaussian-5"), instances=10**7)


def test_each_process_resumes_with_its_own_replay_buffer(tmp_path):
    (tmp_path / "job.py").write_text(
        f"""
import os, torch, learned
from learned.training.learner import Learner
from learned.training.folder import RunFolder
from learned.agent.storage import read, write
torch.distributed.init_process_group("gloo")
rank, left = int(os.environ["RANK"]), 10**9
class Fragile(learned.BinarySearch):
    def draw(self, count, device):
        global left
        if (left := left - 1) < 0:
            raise InterruptedError
        return super().draw(count, device)
options = dict({QUICK | {"rounds": 6, "budget": 2}}, checkpoint_seconds=1e9 * rank)
whole, left = learned.train(Fragile(4), **options), 4
try:
    learned.train(Fragile(4), folder="run", **options)
except InterruptedError:
    left = 10**9
torch.distributed.barrier()
run, learner = RunFolder("run"), Learner(whole.plan, torch.device("cpu"))
if rank == 0:  # a checkpoint with the first process's buffer alone
    manifest, tensors = read(run.checkpoint, "checkpoint")
    tensors = {{name: each for name, each in tensors.items() if not name.startswith("rank/")}}
    os.mkdir("first")
    write(RunFolder("first").checkpoint, "checkpoint", whole.plan, tensors, effort=manifest["effort"])
torch.distributed.barrier()
rounds = RunFolder("first").resume(learner).rounds
resumed = learned.train(Fragile(4), folder="run", **options)
weights = [torch.nn.utils.parameters_to_vector(a.explorer.parameters()).tolist() for a in (whole, resumed)]
with open(str(rank), "w") as file:
    print([rounds, weights, learner.replay.right[:48].int().tolist()], file=file)
torch.distributed.destroy_process_group()
"""  # noqa: E501
    )
    launch = [sys.executable, "-m", "torch.distributed.run", "--standalone", "--nproc-per-node=2"]
    command = [*launch, "--local-addr=127.0.0.1", "job.py"]
    environment = ENVIRONMENT | {"GLOO_SOCKET_IFNAME": "lo0" if sys.platform == "darwin" else "lo"}
    subprocess.run(command, cwd=tmp_path, env=environment, check=True, timeout=300)
    first, second = (json.loads((tmp_path / rank).read_text()) for rank in "01")
    for rounds, (whole, resumed), truths in first, second:
        assert (rounds, resumed) == (3, whole)
        assert all(map(any, truths))
    assert first[2] != second[2]


def test_an_agent_of_version_1_opens_whole():
    agent = learned.load(path := STORED / "agent-1.safetensors")
    weights, stored = agent.explorer.state_dict(), safetensors.torch.load_file(path)
    assert weights.keys() == stored.keys()
    assert all(torch.equal(weights[name], stored[name].float()) for name in stored)
    assert (agent.task, agent.effort.rounds) == (learned.GaussianBandit(2, horizon=4), 6)
    assert agent.calibration == learned.Calibration(0.3, 15, pytest.approx(0.50891078), 20_000)
    live = agent.start()
    live.tell(0, 1.5), live.tell(1, -0.5)
    assert live.chances == pytest.approx([0.5030672, 0.4969328], abs=1e-5)


@pytest.mark.filterwarnings("ignore:an accuracy of")
def test_a_checkpoint_of_version_1_opens_whole_and_training_goes_on(tmp_path):
    """The stored agent is what this run gave when it was not interrupted."""
    folder = shutil.copytree(STORED / "run-1", tmp_path / "run")
    unbroken, logged = learned.load(STORED / "agent-1.safetensors"), RunFolder(folder).metrics
    learner, before = Learner(plan := unbroken.plan, torch.device("cpu")), logged.read_text()
    RunFolder(tmp_path).save(learner, effort := RunFolder(folder).resume(learner))
    again, stored = (
        safetensors.torch.load_file(RunFolder(f).checkpoint) for f in (tmp_path, folder)
    )
    assert (effort.rounds, again.keys()) == (3, stored.keys())
    assert all(torch.equal(again[name], stored[name]) for name in stored)

    agent = learned.train(plan.task, delta=0.3, folder=folder, **vars(plan.settings))
    assert logged.read_text().startswith(before)
    assert [json.loads(line)["round"] for line in logged.read_text().splitlines()] == [*range(1, 7)]
    assert agent.start().chances == pytest.approx(unbroken.start().chances, abs=0.01)
