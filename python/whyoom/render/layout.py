"""The shapes that reports take in a terminal: a headline, sizes, labelled paragraphs."""

from collections.abc import Iterable

from rich.console import Console
from rich.text import Text

from whyoom.render.text import printable
from whyoom.sizes import format_size

_LABEL_WIDTH = 10


def print_hanging(console: Console, lead: str, text: str, lead_style: str = "") -> None:
    """Print `text` after `lead`, wrapped to stay clear of it, and with no padding to paste."""
    for line in Text(printable(text)).wrap(console, max(console.width - len(lead), 20)):
        console.print(Text.assemble((lead, lead_style), line.plain.rstrip()), soft_wrap=True)
        lead = " " * len(lead)


def print_headline(console: Console, text: str) -> None:
    for line in Text(printable(f"whyoom: {text}")).wrap(console, console.width):
        console.print(line.plain.rstrip(), style="bold")


def print_sizes(console: Console, title: str, rows: Iterable[tuple[int, str]], whole: int) -> None:
    """Each size is shown as a share of `whole`, unless that is 0."""
    console.print()
    print_hanging(console, "  ", title)
    for size, meaning in rows:
        share = f"{size / whole:>6.0%}" if whole else ""
        print_hanging(console, f"  {format_size(size):>11}{share}  ", meaning, "cyan")


def print_notes(console: Console, notes: Iterable[tuple[str, str]]) -> None:
    console.print()
    for label, text in notes:
        print_hanging(console, f"  {label:<{_LABEL_WIDTH}}", text, "bold")
