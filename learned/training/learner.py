"""One round of ICPE: play, replay, and step the multiplier λ."""

import math
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.parallel import DistributedDataParallel
from torch.optim.swa_utils import get_ema_multi_avg_fn

from learned import devices
from learned.networks.episodes import Episodes, ExplorationNoise, Replay, play
from learned.networks.explorer import Explorer
from learned.networks.plan import TrainingPlan
from learned.networks.rules import Icpe, Learned
from learned.training.losses import TrainingLosses

METRICS = "inference_loss", "q_loss", "accuracy", "samples", "lambda"  # the last, if it is tuned
WARM_UP = 10  # rounds
TESTED = 4  # one episode in this many never explores, and so measures the accuracy


class Learner(nn.Module):
    """The whole state of a run. A round's random numbers depend only on the seed and its number."""

    def __init__(self, plan: TrainingPlan, device: torch.device) -> None:
        super().__init__()
        self.plan, self.device, self.settings = plan, device, plan.settings
        bf16 = devices.has_bf16(device) if plan.settings.bf16 is None else plan.settings.bf16
        with devices.seeded(torch.device("cpu"), plan.seed, "weights"):
            self.losses = TrainingLosses(Explorer(plan), bf16)
        self.replay = Replay(self.explorer)
        self.error = nn.Buffer(torch.tensor(plan.delta or 0.0))  # a running mean of 1 − p̂
        self.to(device)
        self.optimizers = _optimizers(self.losses.online)
        shared: Any = self.losses
        if devices.processes() > 1:
            shared = DistributedDataParallel(self.losses)
        if plan.settings.compile:
            shared = torch.compile(shared)
        # A bound method, because a wrapping module would put every weight in the state twice.
        self.compute_losses = shared.__call__

    @property
    def explorer(self) -> Explorer:
        """The target networks. They play the episodes, and become the agent."""
        return self.losses.target

    def run_round(self, round_: int) -> Tensor:
        """Returns the `METRICS`, averaged over the processes and still on the device."""
        with devices.seeded(self.device, self.plan.seed, "train", round_, devices.rank()):
            episodes = self._play(round_)
            self.replay.store(round_, episodes)
            self._set_rate(round_)
            losses = [
                self._update(self.replay.sample(round_)) for _ in range(self.settings.updates)
            ]
        outcome = self._outcome(Episodes(*(column[::TESTED] for column in episodes)))
        metrics = devices.average(torch.cat([torch.stack(losses).mean(0), outcome]))
        if self.plan.delta is None or not isinstance(self.explorer.rule, Icpe):
            return metrics
        self.step_multiplier(metrics[METRICS.index("accuracy")], self.plan.delta)
        return torch.cat([metrics, (-self.explorer.log_price).exp()[None]])

    def refill(self, rounds: int) -> None:
        """Play the latest of so many rounds anew, for a process that has no replay buffer."""
        for round_ in range(max(rounds - self.settings.replay, 0), rounds):
            with devices.seeded(self.device, self.plan.seed, "train", round_, devices.rank()):
                self.replay.store(round_, self._play(round_))

    def _play(self, round_: int) -> Episodes:
        count, noise = self.settings.episodes, None
        if isinstance(self.explorer.rule, Learned):
            chance = self.settings.exploration * (1 - 2 / 3 * round_ / self.settings.rounds)
            group = torch.arange(count, device=self.device) % TESTED
            noise = ExplorationNoise(
                chance * (group > 0), group == 1 if self.settings.blind else None
            )
        return play(self.explorer, self.plan.task, count, noise, self.losses.bf16)

    def _set_rate(self, round_: int) -> None:
        """Warm up, hold, and fall to zero over the second half."""
        share = min((round_ + 1) / WARM_UP, 1, 2 * (1 - round_ / self.settings.rounds))
        for optimizer in self.optimizers:
            optimizer.param_groups[0]["lr"] = share * self.settings.learning_rate

    def _update(self, batch: list[Tensor]) -> Tensor:
        losses = self.compute_losses(*batch)
        losses.sum().backward()
        for network in self.losses.online.children():
            nn.utils.clip_grad_norm_(network.parameters(), 1.0)
        for optimizer in self.optimizers:
            optimizer.step()
            optimizer.zero_grad()
        follow = get_ema_multi_avg_fn(1 - self.settings.polyak)
        follow(list(self.explorer.parameters()), list(self.losses.online.parameters()), None)
        return losses.detach()

    def _outcome(self, episodes: Episodes) -> Tensor:
        """The accuracy and the mean stopping time, before calibration."""
        level = math.inf
        if self.plan.delta is not None:
            level = 0 if isinstance(self.explorer.rule, Icpe) else -math.log(self.plan.delta)
        times = episodes.stopping_times(level)
        return torch.stack([episodes.correct(times).float().mean(), times.float().mean()])

    def step_multiplier(self, accuracy: Tensor, delta: float) -> None:
        """λ ← λ − β(p̂ − 1 + δ), taken in log λ and in units of δ, so that one β suits any δ."""
        self.error.lerp_(1 - accuracy, 0.2)
        step = self.settings.dual_rate * (self.error / delta - 1).clamp(max=2)
        cheapest, dearest = delta / self.plan.horizon, 1 / self.settings.least_lambda
        self.explorer.log_price.sub_(step).clamp_(math.log(cheapest), math.log(dearest))


def _optimizers(explorer: Explorer) -> list[torch.optim.Optimizer]:
    settings = explorer.plan.settings
    matrices: list[Tensor] = []
    others: list[Tensor] = []
    for name, weights in explorer.named_parameters():
        hidden = weights.ndim == 2 and ("blocks" in name or "embed" in name)
        (matrices if settings.muon and hidden else others).append(weights)
    decay, fused = settings.weight_decay, explorer.device.type != "meta"
    optimizers: list[torch.optim.Optimizer] = [
        torch.optim.AdamW(others, betas=(0.9, 0.99), weight_decay=decay, fused=fused)
    ]
    if matrices:
        scaling = "match_rms_adamw"
        optimizers.append(torch.optim.Muon(matrices, weight_decay=decay, adjust_lr_fn=scaling))
    return optimizers
