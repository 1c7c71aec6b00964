"""Show a plan, as text for people or as JSON for programs."""

import json
import math
import sys

import numpy as np
from rich.console import Console
from rich.table import Table

from allocation.cli.plan import Optimum, Plan
from allocation.cli.terminal import literal, print_facts
from allocation.wording import counted, listing

MAX_ROWS = 20


def print_report(plan: Plan) -> None:
    print_facts(plan.assumed)
    print()
    label = "Answer so far" if plan.study.is_sampled else "Answer"
    print_facts({label: _answer_words(plan.answer)})
    print()
    _print_arms(plan)
    if plan.optimum:
        print()
        print_facts(_certificate(plan.optimum))
    for note in plan.notes:
        print()
        print_facts({"Note": note})


def print_json(plan: Plan) -> None:
    """The object goes to standard output, and what was assumed to standard error."""
    print(json.dumps(_as_object(plan), indent=2, allow_nan=False))
    for label, fact in [*plan.assumed.items(), *(("Note", note) for note in plan.notes)]:
        print(f"{label}: {literal(fact)}", file=sys.stderr)


def _as_object(plan: Plan) -> dict[str, object]:
    arms = plan.study.arms
    solution = plan.optimum.solution if plan.optimum else None
    return {
        "answer": plan.answer,
        "arms": [
            {
                "name": name,
                "n": None if math.isnan(n) else int(n),
                "mean": _finite(mean),
                "share": _finite(share),
            }
            for name, n, mean, share in zip(
                arms.names, arms.n, arms.means, plan.shares, strict=True
            )
        ],
        "gamma": _finite(solution.gamma) if solution else None,
        "gap": _finite(solution.gap) if solution else None,
        "stop": None,
        "samples_needed": None,
    }


def _answer_words(answer: list[str] | bool | None) -> str:
    if answer is None:
        return "none; see the note below"
    if isinstance(answer, bool):
        return "yes" if answer else "no"
    return listing(answer, limit=MAX_ROWS) or "no arm"


def _print_arms(plan: Plan) -> None:
    arms, shares = plan.study.arms, plan.shares
    shown = _arms_that_matter(plan)
    columns = {"n": (arms.n, ",.0f"), "mean": (arms.means, ".6g"), "share": (shares, ".2%")}
    if not plan.study.is_sampled:
        del columns["n"]

    table = Table(box=None, pad_edge=False)
    table.add_column("arm", overflow="fold", max_width=60)
    for heading in columns:
        table.add_column(heading, justify="right", no_wrap=True)
    for arm in shown:
        cells = ("-" if np.isnan(v[arm]) else format(v[arm], spec) for v, spec in columns.values())
        table.add_row(literal(arms.names[arm]), *cells)
    Console(markup=False, emoji=False, highlight=False).print(table)

    if hidden := len(arms.names) - len(shown):
        rest = f", with {np.nansum(np.delete(shares, shown)):.2%} in all" if plan.optimum else ""
        print(f"and {counted(hidden, 'more arm')}{rest} (--json lists every arm)")


def _arms_that_matter(plan: Plan) -> list[int]:
    """Every arm if they are few. Else the head of the answer, then the largest shares."""
    names = plan.study.arms.names
    if len(names) <= MAX_ROWS:
        return list(range(len(names)))
    answer = plan.answer[: MAX_ROWS // 4] if isinstance(plan.answer, list) else []
    by_share = np.argsort(-plan.shares, kind="stable")[:MAX_ROWS].tolist()
    return list(dict.fromkeys([*map(names.index, answer), *by_share]))[:MAX_ROWS]


def _certificate(optimum: Optimum) -> dict[str, str]:
    solution = optimum.solution
    if math.isinf(solution.gamma):
        return {"Rate": "infinite: no other answer is possible, so any shares will do"}
    unit, effort = (
        ("sample", "fewer samples") if optimum.costs is None else ("unit of cost", "less cost")
    )
    kind = "error exponent " if optimum.objective == "static-budget" else ""
    return {
        "Rate": f"{kind}{solution.gamma:.6g} per {unit}",
        "Certificate": f"the optimum is at most {solution.upper:.6g} (gap {solution.gap:.1e})",
        "Hardest": "to rule out that "
        + solution.pitfalls.describe(int(solution.mu.argmax()), optimum.labels),
        "Saving": f"{1 - optimum.equal_efficiency:.1%} {effort} than equal shares, asymptotically",
    }


def _finite(value: float) -> float | None:
    return float(value) if math.isfinite(value) else None
