"""Writes to the terminal. Users' text is never read as markup or as control codes."""

from rich.console import Console
from rich.text import Text

from ..core.text import printable

_COLOURS = {"fail": "bold red", "pass": "bold green", "inconclusive": "bold yellow"}


def say(text: str = "", status: str | None = None) -> None:
    """`status` leads the line, in capitals and in its colour."""
    lead = [(status.upper(), _COLOURS.get(status, "bold")), " "] if status else []
    Console(soft_wrap=True, highlight=False).print(Text.assemble(*lead, printable(text)))
