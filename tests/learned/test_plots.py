from types import SimpleNamespace

import numpy as np
import pytest
from matplotlib.figure import Figure
from matplotlib.patches import PathPatch
from scipy import stats

from learned.plots import contrasts, plot_chords, plot_patches


def looks(*patches):
    """An evaluation in which digit d reveals `patches[d]`, in each of 20 episodes."""
    counts = np.array([np.bincount(chosen, minlength=36) for chosen in patches]).repeat(20, 0)
    return SimpleNamespace(counts=counts, truth=np.arange(len(patches)).repeat(20))


def test_contrasts_by_hand():
    same, half, _ = contrasts(looks([0, 1], [0, 1], [0, 2]))
    assert same == (0, 1, 1, 0)
    assert half == pytest.approx((0, 2, stats.chi2(2).sf(40), 0.5**0.5))


def test_chords_join_only_the_digits_that_differ():
    ax = plot_chords(looks([0, 1], [0, 1], [0, 2]), ax=Figure().subplots())
    assert sum(isinstance(patch, PathPatch) for patch in ax.patches) == 2
    assert "2 of 3 pairs" in ax.texts[-1].get_text()


def test_patches_are_drawn_where_they_lie():
    ax = plot_patches(looks([1], [34]), ax=Figure().subplots())
    assert [np.argwhere(image.get_array()).tolist() for image in ax.images] == [[[0, 1]], [[5, 4]]]
    with pytest.raises(ValueError, match="on Digits"):
        plot_patches(SimpleNamespace(counts=np.ones((2, 4))))
