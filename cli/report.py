from typing import Annotated

import typer

from ..core.errors import NotFoundError, UnavailableError
from . import options
from .options import Format
from .output import say, show_report


def report(
    commit: Annotated[str, typer.Argument(help="A hash, or any revision that git knows.")] = "HEAD",
    project: options.Project = None,
    format: options.FormatOption = Format.TEXT,
    cases: Annotated[
        bool, typer.Option("--cases", help="List each metric, with the smallest slowdown that would fail.")
    ] = False,
) -> None:
    """Print a commit's verdict and findings."""
    from pydantic_core import to_json

    from ..core.git import full_sha
    from ..core.report_text import sensitivity_line

    store, sha = options.open_store(options.project_name(project)), full_sha(commit)
    try:
        found = store.report(sha)
    except NotFoundError as error:
        raise UnavailableError(str(error)) from None
    if cases and format is Format.JSON:
        print(to_json(store.sensitivity(sha), indent=2).decode())
    elif cases:
        say("\n".join(map(sensitivity_line, store.sensitivity(sha))))
    else:
        show_report(found, format)
    raise typer.Exit(found.verdict.exit_status)
