import io

import matplotlib.pyplot as plt
import numpy as np
import pytest
from matplotlib.figure import Figure

import allocation as al
from allocation import plots

# Two tied runners-up: p* is (√2, 1, 1) scaled, and each pitfall has half the weight.
P_STAR = np.array([2**0.5, 1, 1]) / (2 + 2**0.5)


@pytest.fixture(scope="module")
def three():
    return al.solve(al.Gaussian([1, 0, 0]), al.BestArm())


@pytest.fixture
def ax():
    return Figure().subplots()


def widths(ax):
    return [bar.get_width() for bar in ax.patches]


def ticks(ax):
    return [label.get_text() for label in ax.get_yticklabels()]


def test_shares_beside_equal_shares(three, ax):
    assert plots.plot_shares(three, ["a", "b", "c"], ax=ax) is ax
    assert widths(ax) == pytest.approx(P_STAR)
    assert ticks(ax) == ["a", "b", "c"]
    assert ax.lines[0].get_xdata()[0] == pytest.approx(1 / 3)


def test_pitfalls_show_complementary_slackness(ax):
    solution = al.solve(al.Gaussian([1, 0, -9]), al.BestArm(), min_share=0.2)
    assert plots.plot_pitfalls(solution, ax=ax) is ax
    assert ticks(ax) == ["arm 1 overtakes arm 0", "arm 2 overtakes arm 0"]
    assert widths(ax) == pytest.approx([1, 0], abs=1e-6)
    # At p = (0.4, 0.4, 0.2) the rates are 1/10 and 20/3.
    assert ax.lines[0].get_xdata() == pytest.approx([1, 0.015], rel=1e-6)


def test_simplex_peaks_at_the_optimum(three, ax):
    assert plots.plot_simplex(three, ax=ax) is ax
    assert ax.lines[0].get_xydata()[0] == pytest.approx(plots.to_plane(P_STAR))
    assert (ax.collections[0].zmin, ax.collections[0].zmax) == pytest.approx((0, three.gamma))


def test_simplex_needs_the_costs_of_the_solution(ax):
    solution = al.solve(al.Gaussian([1, 0, 0]), al.BestArm(), costs=[1, 5, 2])
    with pytest.raises(ValueError, match="costs"):
        plots.plot_simplex(solution, ax=ax)
    plots.plot_simplex(solution, costs=[1, 5, 2], ax=ax)
    assert ax.collections[0].zmax == pytest.approx(solution.gamma)


def test_barycentric_helpers():
    corners = plots.to_plane(np.eye(3))
    assert np.linalg.norm(corners - np.roll(corners, 1, axis=0), axis=1) == pytest.approx([1, 1, 1])
    grid = plots.simplex_grid(4)
    assert len(np.unique(grid, axis=0)) == 15
    assert grid.min() == 0
    assert grid.sum(axis=1) == pytest.approx(np.ones(15))


def test_thousands_of_arms_stay_readable():
    solution = al.solve(al.Gaussian(np.sqrt(np.arange(3000))), al.BestArm())
    left, right = Figure().subplots(1, 2)
    plots.plot_shares(solution, ax=left)
    assert left.lines[0].get_ydata() == pytest.approx(np.sort(solution.p)[::-1])
    assert "arm 2999" in left.texts[0].get_text()
    plots.plot_pitfalls(solution, ax=right)
    assert ticks(right)[0] == "arm 2998 overtakes arm 2999"
    assert "20 of 2,999 pitfalls" in right.get_xlabel()


@pytest.mark.parametrize("plot", [plots.plot_shares, plots.plot_pitfalls, plots.plot_simplex])
def test_names_are_not_read_as_mathematics(three, plot):
    figure, svg = plot(three, ["$5 or $6", r"$\frac{$", "c"]).figure, io.StringIO()
    with plt.rc_context({"svg.fonttype": "none"}):
        figure.savefig(svg, format="svg")
    plt.close(figure)
    assert "$5 or $6</text>" in svg.getvalue()


def test_refusals(three):
    with pytest.raises(ValueError, match="names has 2 entries for 3 arms"):
        plots.plot_shares(three, ["a", "b"])
    with pytest.raises(ValueError, match="three arms, not 2"):
        plots.plot_simplex(al.solve(al.Gaussian([1, 0]), al.BestArm()))
    with pytest.raises(ValueError, match="not a batch"):
        plots.plot_shares(al.solve(al.Gaussian([[1, 0], [0, 1]]), al.BestArm()))
