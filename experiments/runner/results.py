"""One experiment's files. The record gets its verdict last, so only a whole result has one."""

import io
import shutil
from collections.abc import Callable
from datetime import UTC, datetime
from pathlib import Path
from types import ModuleType
from typing import Any

from allocation import style
from experiments.charts import against_targets
from experiments.claims import Claim, Status
from experiments.lab import Lab, Unavailable
from experiments.runner import storage, tables
from experiments.runner.provenance import Provenance

RECORD = "pure-exploration experiment"
PRODUCTS = ("csv", "tex", "pdf", "png")
WORST_FIRST: tuple[Status, ...] = ("FAILED", "undecided", "held", "noted")


class ResultFiles:
    def __init__(self, output: Path, name: str, provenance: Provenance) -> None:
        self.name, self.provenance = name, provenance
        self.folder = output / f"seed-{provenance.seed}{'-quick' if provenance.quick else ''}"
        self.steps = self.folder / "steps" / name

    def path(self, suffix: str) -> Path:
        return self.folder / f"{self.name}.{suffix}"

    def forget_steps(self) -> None:
        if self.steps.exists():
            shutil.rmtree(self.steps)

    def measure(self, module: ModuleType, claim: str, tell: Callable[[str], None]) -> int:
        """Store the data with no verdict yet, and return how many steps had been done before."""
        lab = Lab(self.steps, self.provenance, tell)
        record = {
            "name": self.name,
            "claim": claim,
            "data": module.measure(lab),
            "provenance": self.provenance._asdict(),
            "date": datetime.now(UTC).isoformat(timespec="seconds"),
        }
        self._write(record)
        return lab.reused

    def publish(self, module: ModuleType) -> tuple[list[Claim], Provenance]:
        """Judge and draw the stored data. Return the claims, and how the data were made."""
        if not self.path("json").exists():
            raise Unavailable(f"there is no {self.path('json')} to draw: run it without --draw")
        record = storage.read(self.path("json"), RECORD)
        data, made = record["data"], Provenance(**record["provenance"])
        claims = list(getattr(module, "claims", list)(data))
        if not claims:
            raise ValueError(f"{self.name} makes no claim")
        contents = {
            "csv": tables.as_csv(claims, made).encode(),
            "tex": tables.as_latex(claims, made).encode(),
        } | _figures(module, data, claims, made)

        self._write(record)
        for suffix in PRODUCTS:
            storage.write_bytes(self.path(suffix), contents[suffix])
        self._write(record, claims)
        return claims, made

    def _write(self, record: dict[str, Any], claims: list[Claim] | None = None) -> None:
        ending = {"verdict": claims and verdict(claims), "claims": claims}
        storage.write(self.path("json"), RECORD, record | ending)
        if claims is None:
            for suffix in PRODUCTS:
                self.path(suffix).unlink(missing_ok=True)


def verdict(claims: list[Claim]) -> Status:
    return min((claim.verdict for claim in claims), key=WORST_FIRST.index)


def _figures(
    module: ModuleType, data: Any, claims: list[Claim], made: Provenance
) -> dict[str, bytes]:
    pdf, png = io.BytesIO(), io.BytesIO()
    with style.paper(getattr(module, "WIDTH", "double")) as figure:
        if hasattr(module, "draw"):
            module.draw(data, figure)
        else:
            against_targets(claims, figure)
        figure.savefig(pdf, format="pdf", metadata={"Subject": made.in_full()})
        figure.savefig(png, format="png", metadata={"Description": made.in_full()})
    return {"pdf": pdf.getvalue(), "png": png.getvalue()}
