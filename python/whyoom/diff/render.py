"""A diff in a terminal, as Markdown and as a page."""

import re
from collections.abc import Iterator

from rich.console import Console

from whyoom.diff.model import Diff
from whyoom.diff.outline import Row, Table, outline
from whyoom.render.layout import print_hanging, print_headline, print_notes
from whyoom.render.text import printable

_TERMINAL_ROWS = 5
_MARKDOWN_ROWS = 10
_PAGE_ROWS = 20
_CELL_WIDTH = 11
_CODE = re.compile(r"`([^`]+)`")
_MARKUP = re.compile(r"[\\`*_\[\]<>&|~#@$]|(?<=:)/|(?<=www)\.")


def _columns(*cells: str) -> str:
    return "  " + "".join(cell.rjust(_CELL_WIDTH) for cell in cells) + "  "


def _remark(row: Row) -> str:
    return f" ({row.remark})" if row.remark else ""


def show_diff(console: Console, diff: Diff) -> None:
    view = outline(diff, _TERMINAL_ROWS)
    print_headline(console, view.headline)
    for table in view.tables:
        console.print()
        print_hanging(console, _columns("change", "before", "after"), table.title, "dim")
        for row in table.rows:
            print_hanging(console, _columns(*row.cells), row.name + _remark(row), "cyan")
            if row.source:
                print_hanging(console, _columns("", "", "") + "  ", row.source)
        if table.rest:
            print_hanging(console, _columns("", "", ""), table.rest)
    if view.remarks:
        print_notes(console, view.remarks)
    if view.budget:
        console.print()
        print_headline(console, view.budget)


def _code(text: str) -> str:
    text = printable(text)
    fence = "`" * (max(map(len, re.findall("`+", text)), default=0) + 1)
    space = " " * ("`" in text)
    return f"{fence}{space}{text}{space}{fence}"


def _prose(text: str) -> str:
    """Nothing in it becomes a link, a tag or a table's edge."""
    pieces = enumerate(_CODE.split(printable(text)))
    return "".join(_code(piece) if i % 2 else _MARKUP.sub(r"\\\g<0>", piece) for i, piece in pieces)


def _capital(text: str) -> str:
    return text[:1].upper() + text[1:]


def _markdown_table(table: Table) -> Iterator[str]:
    yield f"| Change | Before | After | {_capital(table.title)} |"
    yield "|--:|--:|--:|---|"
    for row in table.rows:
        what = " ".join(_code(text).replace("|", r"\|") for text in (row.name, row.source) if text)
        yield f"| {' | '.join(row.cells)} | {what}{_prose(_remark(row))} |"
    if table.rest:
        yield f"| | | | {table.rest} |"


def render_markdown(diff: Diff) -> str:
    """Its first line lets a bot find its earlier comment, and whyoom its own file."""
    view = outline(diff, _MARKDOWN_ROWS)
    blocks = [f"<!-- whyoom diff -->\n### {_prose(_capital(view.headline))}"]
    if view.budget:
        blocks.append(f"**{_prose(_capital(view.budget))}.**")
    blocks += ["\n".join(_markdown_table(table)) for table in view.tables]
    blocks.append(
        "\n".join(f"- **{_capital(name)}:** {_prose(text)}" for name, text in view.remarks)
    )
    return "\n\n".join(filter(None, blocks)) + "\n"


def render_diff_page(diff: Diff) -> str:
    from whyoom.render.page import render_template  # only a page needs jinja2

    return render_template("diff.html", view=outline(diff, _PAGE_ROWS), runs=diff["runs"])
