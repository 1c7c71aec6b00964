"""Choose a device, its precision and its random numbers, alone or under `torchrun`."""

import os
import platform
from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np
import torch
import torch.distributed as dist


def choose_device(name: str | torch.device) -> torch.device:
    """For "auto", this process's GPU if there is one, else the CPU."""
    if name == "auto":
        name = "cuda" if torch.cuda.is_available() else "cpu"
    kind, _, number = str(name).partition(":")
    if kind == "cpu":
        return torch.device("cpu")
    if kind != "cuda" or not (number or "0").isdecimal():
        raise ValueError(f"device must be auto, cpu, cuda or cuda:N, not {name!r}")
    index, found = int(number or os.environ.get("LOCAL_RANK", "0")), torch.cuda.device_count()
    if index >= found:
        cause = f"finds {found} GPUs" if torch.version.cuda else "was built without CUDA"
        raise ValueError(f"device {name} was asked for, but this torch {cause}: use cpu or auto")
    return torch.device("cuda", index)


def hardware(device: torch.device) -> str:
    if device.type == "cuda":
        name = torch.cuda.get_device_name(device)
    else:
        name = f"{platform.machine()} CPU, threads: {torch.get_num_threads()}"
    return name if processes() == 1 else f"{processes()} × {name}"


def has_bf16(device: torch.device) -> bool:
    return device.type == "cuda" and torch.cuda.is_bf16_supported(including_emulation=False)


def precision(device: torch.device, bf16: bool) -> torch.autocast:
    return torch.autocast("cuda" if device.type == "cuda" else "cpu", torch.bfloat16, enabled=bf16)


@contextmanager
def seeded(device: torch.device, seed: int, stream: str, *counters: int) -> Iterator[None]:
    """Random numbers that depend on these arguments alone. The caller's are restored after."""
    entropy = [seed, *stream.encode(), *counters]
    state = int(np.random.SeedSequence(entropy).generate_state(1, np.uint64)[0])
    gpus = [device.index] if device.type == "cuda" else []
    with torch.random.fork_rng(devices=gpus):
        for generator in torch.default_generator, *(torch.cuda.default_generators[i] for i in gpus):
            generator.manual_seed(state)
        yield


@contextmanager
def cpu_threads(count: int) -> Iterator[None]:
    before = torch.get_num_threads()
    torch.set_num_threads(count)
    try:
        yield
    finally:
        torch.set_num_threads(before)


@contextmanager
def process_group(device: torch.device) -> Iterator[None]:
    """Join the other processes, if `torchrun` started several and the caller has not joined."""
    joining = int(os.environ.get("WORLD_SIZE", 1)) > 1 and not dist.is_initialized()
    if joining:
        if device.type == "cuda":
            torch.cuda.set_device(device)
        dist.init_process_group("nccl" if device.type == "cuda" else "gloo")
    try:
        yield
    finally:
        if joining:
            dist.destroy_process_group()


def processes() -> int:
    return dist.get_world_size() if dist.is_initialized() else 1


def rank() -> int:
    return dist.get_rank() if dist.is_initialized() else 0


def gather(values: torch.Tensor) -> list[torch.Tensor]:
    """In the first process, each one's tensor in order of rank. In the others, an empty list."""
    if processes() == 1:
        return [values]
    gathered = [torch.empty_like(values) for _ in range(processes())] if rank() == 0 else None
    dist.gather(values, gathered)
    return gathered or []


def agreed(wish: bool, device: torch.device) -> bool:
    """Whether any process wishes it. One alone doesn't wait for its device."""
    return wish if processes() == 1 else bool(average(torch.tensor(float(wish), device=device)))


def average(values: torch.Tensor) -> torch.Tensor:
    """The mean over the processes."""
    if processes() > 1:
        dist.all_reduce(values)
    return values / processes()
