from typing import Annotated

import typer

from . import options

app = typer.Typer(help="Make tokens. Run this where the database is.", no_args_is_help=True)


@app.command()
def create(
    project: options.NamedProject,
    name: Annotated[str | None, typer.Option(help="Shown beside the changes that it makes to alerts.")] = None,
) -> None:
    """Print a new read-write token. Creates the project if need be."""
    from ..service import projects, tokens

    with options.open_database().writing() as session:
        secret = tokens.create(session, projects.get_or_create(session, project), name)
    print(secret)
