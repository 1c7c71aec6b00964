"""A partly revealed picture as seen from the centre of its ink, wherever that lies."""

from functools import partial

import torch
from torch import Tensor
from torch.nn.functional import grid_sample

from learned.tasks.interface import View

GRID, PATCH = 6, 5
SIDE = GRID * PATCH
MIDDLE = SIDE // 2
CELLS, CELL = 12, 2  # along a side of the window, and pixels along a side of each
REACHES = 1.5, 4.0  # pixels in which the weight of ink near a patch falls by a factor of e


def centred_view(tally: Tensor) -> View:
    """The token has the window's ink, which of its cells were seen, and where it lies.

    A cell that straddles two patches counts as seen or not with one of them. Patches are counted
    from the one under the centre, and wrap around. Their traits are the ink nearby, and their
    offsets and squared distance from the centre.
    """
    seen = tally[..., 0].reshape(-1, GRID, GRID)
    patches = tally[..., 1:].reshape(-1, GRID, GRID, PATCH, PATCH)
    picture = patches.transpose(2, 3).reshape(-1, SIDE, SIDE)
    centre = _centre(picture)
    look = partial(grid_sample, grid=_window(centre), align_corners=False)
    ink, mask = look(picture[:, None]), look(seen[:, None], mode="nearest")
    token = torch.cat([2 * ink.flatten(1), mask.flatten(1) / 2, (centre - MIDDLE) / PATCH], 1)

    lines = torch.arange(GRID, device=tally.device)
    rows, columns = _crossed((lines - centre[..., None] // PATCH) % GRID)
    down, across = _crossed((lines + 0.5 - centre[..., None] / PATCH) / 2)
    nearby = [_ink_near_patches(picture, reach) for reach in REACHES]
    traits = torch.stack([*nearby, down, across, down**2 + across**2], 1)

    batch = tally.shape[:-2]
    places = (GRID * rows + columns).view(*batch, -1)
    return View(token.view(*batch, -1), places, traits=traits.view(*batch, -1, GRID**2))


def _centre(picture: Tensor) -> Tensor:
    """The pixel corner nearest the ink's centre of mass. A blank picture's is the middle."""
    ink = torch.stack([picture.sum(-1), picture.sum(-2)], -2)
    offsets = torch.arange(SIDE, device=picture.device) + 0.5 - MIDDLE
    return MIDDLE + ((ink * offsets).sum(-1) / (ink.sum(-1) + 0.1)).round().long()


def _window(centre: Tensor) -> Tensor:
    """The middles of the cells around each centre, as a sampling grid."""
    steps = CELL * (torch.arange(CELLS, device=centre.device) - (CELLS - 1) / 2)
    rows, columns = _crossed((centre[..., None] + steps) * 2 / SIDE - 1)
    return torch.stack([columns, rows], 1).movedim(1, -1)


def _ink_near_patches(picture: Tensor, reach: float) -> Tensor:
    pixels = torch.arange(SIDE, device=picture.device)
    gaps = ((pixels[:, None] - pixels[PATCH // 2 :: PATCH]).abs() - PATCH // 2).clamp(min=0)
    weights = (-gaps / reach).exp() / reach
    return ((picture @ weights).mT.contiguous() @ weights).mT.float()


def _crossed(axes: Tensor) -> tuple[Tensor, ...]:
    """From values along the two axes, (count, 2, size): each one's value all over the square."""
    return torch.broadcast_tensors(axes[:, 0, :, None], axes[:, 1, None])
