from typing import Annotated

import typer

from ..core.errors import InputError
from ..core.words import Suite
from . import options
from .output import say, show_report


def run(
    config: options.ConfigFile = None,
    target: options.Targets = None,
    commits: Annotated[
        str | None,
        typer.Option(metavar="RANGE", help="As for git rev-list: v1..main, or main for all of it."),
    ] = None,
    suite: options.SuiteOption = Suite.ALL,
    select: options.Selection = None,
    device: options.Device = None,
    python: options.Python = None,
    project: options.Project = None,
    branch: Annotated[
        str | None, typer.Option(metavar="NAME", help="The commits' branch, where git cannot tell.")
    ] = None,
    output: options.Output = None,
) -> None:
    """Measure HEAD or a range of commits, store the results and print each verdict."""
    from ..core import run_files
    from ..runners.commits import overall_verdict, run_commits
    from ..runners.progress import note
    from ..runners.source import Source

    run_files.require_writable(output)
    if branch is not None and not 0 < len(branch) <= 200:
        raise InputError("--branch needs a name of 1 to 200 characters")
    source = Source.locate(config)
    shas = source.repository.commits(commits) if commits else [source.repository.resolve("HEAD")]
    request = options.request(suite, target, select, device, python)
    if not commits and source.repository.dirty:
        note("Uncommitted changes are not measured; `normwatch check` tests the working tree.")
    reports = []
    for measured in run_commits(source, options.open_store(project or source.project), shas, request, branch):
        reports.append(measured.report)
        show_report(measured.report, brief=len(shas) > 1)
        if output and len(reports) == len(shas):
            say(f"Wrote {', '.join(map(str, run_files.write_runs(output, measured.runs)))}")
    raise typer.Exit(overall_verdict(reports).exit_status)
