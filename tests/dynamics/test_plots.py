import numpy as np
import pytest
from matplotlib.figure import Figure
from numpy.testing import assert_allclose

import allocation as al
import dynamics
from allocation.plots import CORNERS, to_plane
from dynamics import plots

MODEL = al.Bernoulli([0.6, 0.5, 0.4])


@pytest.fixture(scope="module")
def path():
    return dynamics.flow(MODEL, p0=[0.1, 0.1, 0.8])


@pytest.fixture
def ax():
    return Figure().subplots()


def test_the_portrait_has_the_path_and_a_true_tie_line(path, ax):
    assert plots.plot_portrait([path, dynamics.flow(MODEL, kind="top-two")], ax=ax) is ax
    lines = {line.get_label(): line for line in ax.lines}
    assert_allclose(lines["ids"].get_xydata(), to_plane(path.p))
    assert "top-two" in lines
    vertices = ax.collections[1].get_paths()[0].vertices
    shares = np.linalg.solve(
        np.vstack([CORNERS.T, np.ones(3)]), np.vstack([vertices.T, np.ones(len(vertices))])
    ).T
    inside = shares[shares.min(axis=1) > 0.05]
    values = np.array([path.pitfalls.evaluate(p).values for p in inside])
    assert len(inside) > 20
    assert_allclose(values[:, 0], values[:, 1], rtol=0.01)


def test_shares_keep_names_as_text(path, ax):
    plots.plot_shares(path, ["$5 or $^", "_b", "c"], ax=ax).figure.draw_without_rendering()
    assert [text.get_text() for text in ax.get_legend().get_texts()] == ["$5 or $^", "_b", "c"]
    assert_allclose(ax.lines[1].get_ydata(), path.p[:, 1])


def test_weights_jump_at_a_switch(path, ax):
    line = plots.plot_weights(path, ax=ax).lines[-1]
    assert np.count_nonzero(line.get_xdata() == path.switches[1].t) == 2


def test_lyapunov_values_are_on_a_log_scale(path, ax):
    plots.plot_lyapunov(path, ["kl", "kkt-residual"], ax=ax)
    assert ax.get_yscale() == "log"
    assert ax.lines[0].get_ydata()[0] == path.lyapunov[0]


def test_a_portrait_needs_three_arms():
    with pytest.raises(ValueError, match="three arms"):
        plots.plot_portrait(dynamics.flow(al.Gaussian([1, 0])))
