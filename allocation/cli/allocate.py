"""The options of `allocate`, and the order of its steps."""

from pathlib import Path
from typing import Annotated, Any

import typer

from allocation.cli import problem
from allocation.cli.figure import check_destination, save_figure
from allocation.cli.inputs import study_of_means, study_of_table
from allocation.cli.plan import make_plan
from allocation.cli.report import print_json, print_report
from allocation.tables import DecimalMark, choose_columns, parse_table, read_table
from allocation.tables.example import EXAMPLE, EXAMPLE_SOURCE
from allocation.tables.reading import MAX_MEGABYTES

FILE_HELP = f"A CSV or TSV of up to {MAX_MEGABYTES} MB, with a row for each observation or arm."


def _column(help: str) -> Any:
    return typer.Option(help=help, metavar="COLUMN", rich_help_panel="Table")


def allocate(
    file: Annotated[Path | None, typer.Argument(help=FILE_HELP, metavar="FILE")] = None,
    example: Annotated[bool, typer.Option("--example", help="Use a built-in table.")] = False,
    json: Annotated[bool, typer.Option("--json", help="Print one JSON object.")] = False,
    plot: Annotated[
        Path | None, typer.Option(help="Save a figure: .png, .svg or .pdf.", metavar="FILE")
    ] = None,
    arm: Annotated[str | None, _column("The names of the arms.")] = None,
    outcome: Annotated[str | None, _column("The observations, successes or means.")] = None,
    trials: Annotated[str | None, _column("The number of samples that a row totals.")] = None,
    sd_column: Annotated[str | None, _column("The standard deviation beside a mean.")] = None,
    decimal: Annotated[
        DecimalMark | None,
        typer.Option(help="The decimal mark, where 1,234 is ambiguous.", rich_help_panel="Table"),
    ] = None,
    means: problem.MeansOption = None,
    family: problem.FamilyOption = None,
    sd: problem.SdOption = None,
    query: problem.QueryOption = problem.QueryName.BEST_ARM,
    k: problem.KOption = None,
    epsilon: problem.EpsilonOption = None,
    threshold: problem.ThresholdOption = None,
    control: problem.ControlOption = None,
    lower_is_better: problem.LowerIsBetterOption = False,
    costs: problem.CostsOption = None,
    min_share: problem.MinShareOption = 0.0,
    objective: problem.ObjectiveOption = "fixed-confidence",
) -> None:
    """Find the share of samples for each arm that settles a question soonest.

    Give a FILE of results, type the --means, or try --example.
    """
    if (file is not None) + (means is not None) + example != 1:
        raise ValueError("give exactly one of FILE, --means and --example (see --help)")
    question = problem.Question(query, k, epsilon, threshold, control, lower_is_better)
    if plot:
        check_destination(plot, file)

    if means is None:
        table = read_table(file, decimal) if file else parse_table(EXAMPLE)
        columns = choose_columns(table, arm=arm, outcome=outcome, trials=trials, sd=sd_column)
        study = study_of_table(str(file or EXAMPLE_SOURCE), table, columns, family, sd)
    elif any((arm, outcome, trials, sd_column, decimal)):
        raise ValueError("--arm, --outcome, --trials, --sd-column and --decimal need a FILE")
    else:
        study = study_of_means(means, family, sd)

    arm_costs = problem.parse_costs(costs, len(study.arms.names))
    plan = make_plan(study, question, arm_costs, min_share, objective)
    if json:
        print_json(plan)
    else:
        print_report(plan)
    if plot:
        save_figure(plan, plot)
