"""Run an experiment by name. The exit status is 1 if one of its claims did not hold."""

import argparse
import csv
import importlib
import sys
from pathlib import Path

from rich.console import Console
from rich.table import Table

from experiments.claims import Claim

NAMES = {
    "speed": "time and memory of the solver against baselines",
    "sweep": "certificates for 20,000 random instances",
    "flow-speed": "the sliding IDS flow against fixed-step Euler",
    "rules": "stopping times against Garivier and Kaufmann's table, and the price of the proof",
    "errors": "the default stopping rule's error rate on hard cases",
    "limits": "kkt-ids against 1/Γ*, the ids flow and μ*",
    "simulator-speed": "the simulator's time for each sample, memory, and use of two cores",
    "big-files": "allocate on ten million rows, and on ten thousand arms",
    "replay": "batches on real results, against fully sequential sampling",
    "structured-speed": "linear and Bradley–Terry solves against cvxpy",
    "structured-sweep": "certificates and flows for random structured instances",
    "structured-sampling": "errors, stopping times and shares of kkt-ids on each structured model",
    "icpe": "the trained ICPE agents against their targets",
    "icpe-speed": "training throughput against a plain loop",
}


def main() -> int:
    listing = "\n".join(f"  {name:21}{summary}" for name, summary in NAMES.items())
    parser = argparse.ArgumentParser(
        "python -m experiments", epilog=listing, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("name", choices=NAMES)
    parser.add_argument(
        "--output", type=Path, default=Path("results"), help="a folder for NAME.csv"
    )
    arguments = parser.parse_args()
    arguments.output.mkdir(parents=True, exist_ok=True)

    module = importlib.import_module(f"experiments.{arguments.name.replace('-', '_')}")
    claims: list[Claim] = list(module.run())
    with (arguments.output / f"{arguments.name}.csv").open(
        "w", newline="", encoding="utf-8"
    ) as file:
        csv.writer(file).writerows([Claim._fields, *claims])
    table = Table("Work", "Measured", "Target", "", "Detail", box=None)
    for claim in claims:
        verdict = "held" if claim.held else "MISSED"
        table.add_row(claim.work, claim.measured, claim.target, verdict, claim.detail)
    Console(markup=False, highlight=False).print(table)
    return int(not all(claim.held for claim in claims))


if __name__ == "__main__":
    sys.exit(main())
