from typing import Annotated

import typer

from ..core.errors import InputError
from ..core.text import percentage
from . import options
from .output import say

app = typer.Typer(help="Change a project's settings. Run these where the database is.", no_args_is_help=True)

Name = Annotated[str, typer.Argument(metavar="PROJECT")]


@app.command("set")
def set_project(
    name: Name,
    public: Annotated[
        bool | None, typer.Option("--public/--private", help="A public project needs no token to read.")
    ] = None,
    default_branch: Annotated[str | None, typer.Option(metavar="NAME")] = None,
    min_effect: Annotated[
        str | None,
        typer.Option(metavar="PERCENT", help="The smallest slowdown to report; 0% for the default."),
    ] = None,
    select: Annotated[
        list[str] | None, typer.Option(metavar="KEY=VALUE", help="The cases that --min-effect is for.")
    ] = None,
) -> None:
    """Create or change a project, and show its settings."""
    from ..service import project_settings, projects

    if select and min_effect is None:
        raise InputError("--select goes with --min-effect")
    with options.open_database().writing() as session:
        project = projects.get_or_create(session, name)
        if public is not None:
            project.public = public
        if default_branch is not None:
            project_settings.set_default_branch(session, project, default_branch)
        if min_effect is not None:
            project_settings.set_min_effect(
                session, project, percentage(min_effect, "--min-effect"), ",".join(select or ())
            )
    say(f"{project.name}: {'public' if project.public else 'private'}, default branch {project.default_branch}")
    for where, effect in project.min_effects:
        say(f"  minimum effect {effect * 100:g}% for {where or 'every case'}")


@app.command()
def alias(
    name: Name,
    old: Annotated[str, typer.Argument(help="The old name of some cases, or one case's old label.")],
    new: Annotated[str, typer.Argument(help="The new name or label.")],
) -> None:
    """Let renamed cases keep their history."""
    from ..service import project_settings, projects

    with options.open_database().writing() as session:
        project_settings.add_alias(session, projects.get(session, name, lock=True), old, new)
    say(f"Results for {old} now count as {new}.")
