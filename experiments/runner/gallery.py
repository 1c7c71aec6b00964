"""Shrink the full-size figures for the manual: ``python -m experiments.runner.gallery``."""

from pathlib import Path

from PIL import Image

from experiments.catalogue import SCIENCE


def shrink(source: Path, target: Path) -> None:
    with Image.open(source) as image:
        image.convert("RGB").reduce(2).quantize(256, Image.Quantize.FASTOCTREE).save(
            target, optimize=True
        )


if __name__ == "__main__":
    for name in SCIENCE:
        if (figure := Path("results/seed-0", f"{name}.png")).exists():
            shrink(figure, Path("docs/gallery", figure.name))
