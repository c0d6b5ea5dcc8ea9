"""Writes to the terminal. Users' text is never read as markup or as control codes."""

from typing import TYPE_CHECKING

from rich.console import Console
from rich.text import Text

from ..core.text import printable
from ..core.words import Verdict
from .options import Format

if TYPE_CHECKING:
    from ..core.report import Report

_COLOURS = {"fail": "bold red", "pass": "bold green", "inconclusive": "bold yellow", "ok": "green"}


def say(text: str = "", status: str | None = None) -> None:
    """`status` leads the line, in capitals and in its colour."""
    lead = [(f"{status.upper()} ", _COLOURS.get(status, "bold"))] if status else []
    Console(soft_wrap=True, highlight=False).print(Text.assemble(*lead, printable(text)))


def show_report(report: "Report", format: Format = Format.TEXT, brief: bool = False) -> None:
    """`brief` gives one line to a commit that passed."""
    from ..core.report_text import headline, report_lines

    if format is Format.JSON:
        print(report.model_dump_json(indent=2))
        return
    say(headline(report), report.verdict)
    if not (
        brief
        and report.verdict is Verdict.PASS
        and not any(each.fixed or each.improvements for each in report.environments)
    ):
        say("\n".join(f"  {line}" for line in report_lines(report)))
