"""Training throughput, against a plain loop with networks of the same size on the same device.

The plain loop steps one environment at a time, and encodes each prefix afresh. It replays as many
transitions as `learned.train` does, either one by one or in batches. It is spared exploration,
stopping and target networks. On a CPU, all get one thread, and CPU time counts.
"""

import time
from collections.abc import Iterator

import torch
from torch import Tensor, nn
from torch.nn.functional import cross_entropy, mse_loss

import learned
from experiments.claims import Claim, at_least
from experiments.lab import Lab

TASKS = [learned.BinarySearch(32), learned.BernoulliBandit(4, horizon=16), learned.Room()]


class Encoder(nn.Module):
    """Maps whole prefixes to one output each."""

    def __init__(self, inputs: int, outputs: int, width: int, layers: int) -> None:
        super().__init__()
        layer = nn.TransformerEncoderLayer(width, 1, 2 * width, dropout=0, batch_first=True)
        self.embed, self.head = nn.Linear(inputs, width), nn.Linear(width, outputs)
        self.body = nn.TransformerEncoder(layer, layers, enable_nested_tensor=False)

    def forward(self, tokens: Tensor) -> Tensor:
        mask = nn.Transformer.generate_square_subsequent_mask(tokens.shape[1], tokens.device)
        return self.head(self.body(self.embed(tokens), mask, is_causal=True)[:, -1])


def plain_rate(task: learned.Task, device: torch.device, batched: bool) -> float:
    """Environment steps per second, over one round or, if not `batched`, a small part of one."""
    shape, settings = task.shape, task.settings
    inputs = shape.actions + shape.observed
    inference = Encoder(inputs, shape.hypotheses, settings.width, settings.layers).to(device)
    q = Encoder(inputs, shape.actions, settings.q_width, settings.q_layers).to(device)
    optimizer = torch.optim.AdamW([*inference.parameters(), *q.parameters()])
    clock = time.process_time if device.type == "cpu" else time.perf_counter
    batch, episodes = (settings.batch, settings.episodes) if batched else (1, 16)
    passes = episodes * settings.updates * settings.batch // (settings.episodes * batch)

    start = clock()
    played = [plain_episode(task, q, device) for _ in range(episodes)]
    histories, actions, truths = map(torch.cat, zip(*played, strict=True))
    for step, t in enumerate(list(range(shape.horizon)) * passes, 1):
        rows = torch.randint(episodes, (batch,), device=device)
        before, after = histories[rows, : t + 1], histories[rows, : t + 2]
        with torch.no_grad():
            target = (inference(after).softmax(-1) if t + 1 == shape.horizon else q(after)).amax(-1)
        loss = mse_loss(q(before).gather(1, actions[rows, t, None])[:, 0], target)
        loss = loss + cross_entropy(inference(after), truths[rows])
        loss.backward()
        if step * batch % settings.batch == 0:
            optimizer.step()
            optimizer.zero_grad()
    loss.item()  # wait for the device
    return episodes * shape.horizon / (clock() - start)


@torch.no_grad()
def plain_episode(task: learned.Task, q: Encoder, device: torch.device) -> tuple[Tensor, ...]:
    shape = task.shape
    world, truth = task.draw(1, device)
    history = torch.zeros(1, shape.horizon + 1, shape.actions + shape.observed, device=device)
    actions = []
    for t in range(1, shape.horizon + 1):
        actions.append(q(history[:, :t]).argmax(-1))
        history[0, t, actions[-1]] = 1
        history[:, t, shape.actions :] = task.step(world, actions[-1])
    return history, torch.stack(actions, 1), truth


def our_rate(task: learned.Task, device: torch.device) -> float:
    effort = learned.train(task, budget=task.shape.horizon, rounds=10, device=device).effort
    seconds = effort.cpu_seconds if device.type == "cpu" else effort.seconds
    return effort.rounds * task.settings.episodes * task.shape.horizon / seconds


def measure(lab: Lab) -> Iterator[Claim]:
    device = torch.device("cuda" if torch.cuda.is_available() else "cpu")
    for task in lab.size(TASKS, TASKS[:1]):
        yield from lab.step(f"{type(task).__name__} on {device}", against_plain, task, device)


def against_plain(task: learned.Task, device: torch.device) -> Iterator[Claim]:
    threads = torch.get_num_threads()
    torch.set_num_threads(1)
    try:
        turns = [
            [our_rate(task, device), *(plain_rate(task, device, each) for each in (False, True))]
            for _ in range(2)
        ]
    finally:
        torch.set_num_threads(threads)
    ours, *plain = map(max, zip(*turns, strict=True))
    for name, theirs in zip(("", " with batched updates"), plain, strict=True):
        work = f"{type(task).__name__}, over the plain loop{name}"
        detail = f"{ours:,.0f} against {theirs:,.0f} steps/s on {device}"
        yield at_least(work, ours / theirs, 20, "×", detail)
