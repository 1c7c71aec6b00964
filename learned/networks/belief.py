"""What an inference network makes of a history."""

from typing import NamedTuple

import torch
from torch import Tensor

TINY = 1e-6  # the least posterior error that single precision can tell from none


class Belief(NamedTuple):
    """Each field is (episodes, times, ...)."""

    chances: Tensor  # I(H | D_t): that each hypothesis is right
    costs: Tensor  # log of what the rule expects to pay after each action, the query aside
    stop: Tensor  # log of what it expects to pay for stopping now


def posterior_error(chances: Tensor) -> Tensor:
    """1 − max I(H | D_t): the chance that the best guess is wrong."""
    return (1 - chances.amax(-1)).clamp(min=TINY)


def entropy(chances: Tensor) -> Tensor:
    return torch.special.entr(chances).sum(-1).clamp(min=TINY)


def truth_chance(chances: Tensor, right: Tensor) -> Tensor:
    """I(H* | D_t) at each time. Only training may use it."""
    return (chances * right[:, None]).amax(-1).clamp(min=TINY)


def pick(values: Tensor, index: Tensor) -> Tensor:
    """One entry of the last axis, chosen by an index that has the other axes."""
    return values.gather(-1, index[..., None])[..., 0]
