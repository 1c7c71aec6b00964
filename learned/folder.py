"""The folder of a training run: its checkpoint, its metrics and, at the end, its agent."""

import json
from dataclasses import asdict
from pathlib import Path

from allocation.storage import replacing
from learned import storage
from learned.agent import AGENT_FILE, Effort
from learned.learner import Learner


class RunFolder:
    def __init__(self, path: str | Path) -> None:
        self.path = Path(path)
        self.checkpoint = self.path / "checkpoint.safetensors"
        self.metrics = self.path / "metrics.jsonl"
        self.agent = self.path / AGENT_FILE

    def resume(self, learner: Learner) -> Effort:
        """Load the checkpoint, if there is one. Refuses a folder that holds another run."""
        if self.agent.exists():
            storage.check_plan(self.agent, storage.read(self.agent, "agent")[0], learner.plan)
        if not self.checkpoint.exists():
            return Effort()
        manifest, tensors = storage.read(self.checkpoint, "checkpoint")
        storage.check_plan(self.checkpoint, manifest, learner.plan)
        moments = {name: tensors.pop(name) for name in list(tensors) if name.startswith("moment/")}
        storage.restore(self.checkpoint, learner, tensors)
        states = [optimizer.state_dict() for optimizer in learner.optimizers]
        for name, tensor in moments.items():
            _, number, weights, key = name.split("/")
            states[int(number)]["state"].setdefault(int(weights), {})[key] = tensor
        for optimizer, state in zip(learner.optimizers, states, strict=True):
            optimizer.load_state_dict(state)
        return Effort(**manifest["effort"])

    def prepare(self, rounds: int) -> None:
        """Make the folder, and drop the metrics of rounds that will be run again."""
        self.path.mkdir(parents=True, exist_ok=True)
        lines = self.metrics.read_bytes().splitlines(keepends=True) if self.metrics.exists() else []
        with replacing(self.metrics) as file:
            file.writelines(lines[:rounds])

    def log(self, metrics: dict[str, float]) -> None:
        with self.metrics.open("a", encoding="utf-8") as file:
            print(json.dumps(metrics), file=file)

    def save(self, learner: Learner, effort: Effort) -> None:
        moments = {
            f"moment/{number}/{weights}/{key}": tensor
            for number, optimizer in enumerate(learner.optimizers)
            for weights, state in optimizer.state_dict()["state"].items()
            for key, tensor in state.items()
        }
        tensors = learner.state_dict() | moments
        storage.write(self.checkpoint, "checkpoint", learner.plan, tensors, effort=asdict(effort))
