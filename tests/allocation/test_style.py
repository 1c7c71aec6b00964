import io
import re
from itertools import combinations

import matplotlib
import numpy as np
import pytest
from matplotlib.colors import to_rgb
from matplotlib.figure import Figure

from allocation import style

# Machado, Oliveira and Fernandes (2009), on linear RGB.
EYES = {
    "protan": [[0.152, 1.053, -0.205], [0.115, 0.786, 0.099], [-0.004, -0.048, 1.052]],
    "deutan": [[0.367, 0.861, -0.228], [0.280, 0.673, 0.047], [-0.012, 0.043, 0.969]],
    "tritan": [[1.256, -0.077, -0.179], [-0.078, 0.931, 0.148], [0.005, 0.691, 0.304]],
}
TO_XYZ = np.array(
    [[0.434, 0.376, 0.190], [0.213, 0.715, 0.072], [0.018, 0.109, 0.873]]
)  # white is 1


def has_only_truetype(pdf):
    return b"/FontFile2" in pdf.getvalue() and b"/Type3" not in pdf.getvalue()


@pytest.mark.parametrize(("width", "points"), [("single", 234), ("double", 486)])
def test_a_paper_figure_fits_its_column_and_embeds_truetype(width, points):
    before, pdf = dict(matplotlib.rcParams), io.BytesIO()
    with style.paper(width, height=2) as figure:
        figure.subplots().set(xlabel="KL(p*‖p), Γ* and $x^2$", yscale="log")
        figure.savefig(pdf, format="pdf")
    assert re.search(rb"/MediaBox \[ 0 0 %d 144 \]" % points, pdf.getvalue())
    assert has_only_truetype(pdf)
    assert matplotlib.rcParams["font.size"] == before["font.size"]


def test_save_embeds_truetype_in_any_figure():
    figure, plain, saved = Figure(), io.BytesIO(), io.BytesIO()
    figure.suptitle("μ")
    figure.savefig(plain, format="pdf")
    style.save(figure, saved, format="pdf")
    assert (has_only_truetype(plain), has_only_truetype(saved)) == (False, True)


def closest_pair(colours, eye):
    """Their least distance in CIELAB, where about 2 is just noticeable."""
    linear = np.array([to_rgb(colour) for colour in colours]) ** 2.2
    x, y, z = np.cbrt(TO_XYZ @ (EYES[eye] @ linear.T).clip(0, 1))
    seen = np.column_stack([116 * y, 500 * (x - y), 200 * (y - z)])
    return min(np.linalg.norm(a - b) for a, b in combinations(seen, 2))


@pytest.mark.parametrize("eye", EYES)
def test_colours_stay_apart_for_the_colour_blind(eye):
    assert closest_pair(style.COLOURS, eye) > 10 > closest_pair(["tab:red", "tab:green"], "deutan")


def test_series_differ_without_colour():
    looks = [style.marked(number) for number in range(len(style.COLOURS))]
    for feature in "linestyle", "marker":
        assert len({look[feature] for look in looks}) == len(looks)


def test_an_unknown_width_is_refused():
    with pytest.raises(ValueError, match="'single' or 'double'"), style.paper("triple"):
        pass
