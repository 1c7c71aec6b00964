"""Solve a study, or say why it has no optimal shares."""

from dataclasses import dataclass

import numpy as np

import allocation as al
from allocation.cli.inputs import Study
from allocation.cli.problem import Question
from allocation.cli.terminal import literal
from allocation.interface import Answer, Floats, Objective
from allocation.wording import listing, quoted


@dataclass(frozen=True)
class Optimum:
    """The solution for the arms that have data, which `names` lists."""

    names: list[str]
    objective: Objective
    costs: Floats | None
    solution: al.Solution
    equal_efficiency: float

    @property
    def labels(self) -> list[str] | None:
        """The names to show, or None where "arm 2" reads better than a bare number."""
        if all(name == str(arm) for arm, name in enumerate(self.names)):
            return None
        return [literal(name) for name in self.names]


@dataclass(frozen=True)
class Plan:
    """Everything that a report shows. A tie has no answer; unknown noise has no optimum."""

    study: Study
    question: str
    notes: tuple[str, ...]
    answer: list[str] | bool | None = None
    optimum: Optimum | None = None

    @property
    def assumed(self) -> dict[str, str]:
        return {**self.study.assumed, "Question": self.question}

    @property
    def shares(self) -> Floats:
        """Every arm's share; NaN where it has none."""
        means = self.study.arms.means
        shares = np.full_like(means, np.nan)
        if self.optimum:
            shares[~np.isnan(means)] = self.optimum.solution.p
        return shares


def make_plan(
    study: Study,
    question: Question,
    costs: Floats | None,
    min_share: float,
    objective: Objective,
) -> Plan:
    arms, notes = study.arms, study.notes
    question.query(arms.names)  # bad options are errors, whatever the data
    if len(arms.names) == 1 and not question.takes("threshold"):
        raise ValueError(f"{quoted(arms.names[0])} is the only arm: there is nothing to compare")
    words = question.describe(arms.names)
    seen = ~np.isnan(arms.means)
    names = [name for name, has_data in zip(arms.names, seen, strict=True) if has_data]
    if not seen.all():
        empty = listing([quoted(arms.names[i]) for i in np.flatnonzero(~seen)], limit=5)
        notes += (f"No data for {empty}: sample there first. The result covers the other arms.",)
        control = question.control_name(arms.names)
        if len(names) <= (question.k or 1) or control not in (None, *names):
            return Plan(study, words, (*notes, "The arms with data cannot settle the question."))

    query = question.query(names)
    model = study.family.model(arms.means[seen], 1.0 if study.noise is None else study.noise[seen])
    costs = None if costs is None else costs[seen]
    try:
        solution = al.solve(model, query, costs=costs, min_share=min_share, objective=objective)
    except al.TieError as tie:
        return Plan(study, words, (*notes, _tie_note(tie, names, question)))

    answer = _name_answer(solution.answer, names)
    if study.noise is None:
        return Plan(study, words, notes, answer)
    equal = np.full(len(names), 1 / len(names))
    check = al.check(model, query, equal, costs=costs, min_share=min_share, objective=objective)
    optimum = Optimum(names, objective, costs, solution, check.efficiency)
    return Plan(study, words, (*notes, solution.note) if solution.note else notes, answer, optimum)


def _tie_note(tie: al.TieError, names: list[str], question: Question) -> str:
    tied = listing([quoted(names[arm]) for arm in tie.arms], limit=5)
    if question.takes("epsilon") and not question.epsilon:
        remedy = "Sample them further, or pass --epsilon to accept any arm that near the best."
    else:
        remedy = "Sample further, or change the question."
    verb = "is" if len(tie.arms) == 1 else "are"
    return f"{tied} {verb} {tie.how}, so there is no single answer and no shares. {remedy}"


def _name_answer(answer: Answer, names: list[str]) -> list[str] | bool:
    if isinstance(answer, bool):
        return answer
    return [names[arm] for arm in np.atleast_1d(answer)]
