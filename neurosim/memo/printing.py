"""The table of claims, for a terminal."""

import pandas as pd
from rich.console import Console, Group, RenderableType
from rich.padding import Padding
from rich.table import Table
from rich.text import Text

TITLE = "The claims of CBMM Memo 071, put to simulation"
NOTATION = "τ = α = 1 and β = 0.5 by default; r is the ReLU, and Σ₀ the intact output. A + marks a claim of ours."
_WIDE = 110  # columns from which the figures stand beside their claim, and not below it
VERDICTS = {
    "holds": ("green", "the simulation bears the claim out"),
    "wrong": ("yellow", "the paper's statement has a counterexample; its mended form follows"),
    "fails here": ("cyan", "the claim does not reach this far beyond its hypotheses"),
    "not refuted": ("magenta", "a counterexample did not come out as one"),
    "violated": ("bold red", "a claim that should hold did not, which is a fault in neurosim"),
}


def print_claims(claims: pd.DataFrame, console: Console) -> None:
    console.print(TITLE, style="bold")
    console.print(NOTATION)
    beside = min(int(claims["claim"].str.len().max()), (console.width - 28) // 2) if console.width >= _WIDE else None
    for section, rows in marked(claims).groupby("section", sort=False):
        console.print(f"\n{section}", style="bold underline")
        console.print(_table(rows, beside))
    console.print()
    legend = Table.grid(padding=(0, 2))
    legend.add_column(justify="right", no_wrap=True)
    legend.add_column(justify="right", no_wrap=True)
    legend.add_row("memo's", "ours (+)")
    for verdict, counts in tally(claims).items():
        style, meaning = VERDICTS[verdict]
        legend.add_row(*map(str, counts), Text(verdict, style), meaning)
    console.print(legend)


def tally(claims: pd.DataFrame) -> dict[str, tuple[int, int]]:
    """For each verdict that was given, and for "violated": how many of the memo's claims have it, and of ours."""
    theirs, ours = (claims["verdict"][claims["source"] == source].tolist() for source in ("memo", "neurosim"))
    given = (verdict for verdict in VERDICTS if verdict in (*theirs, *ours, "violated"))
    return {verdict: (theirs.count(verdict), ours.count(verdict)) for verdict in given}


def marked(claims: pd.DataFrame) -> pd.DataFrame:
    """With a + after the label of each claim that is ours."""
    return claims.assign(label=claims["label"].where(claims["source"] == "memo", claims["label"] + " +"))


def _table(rows: pd.DataFrame, claim_width: int | None) -> Table:
    """Without a width for the claims, each has its figures below it."""
    table = Table(box=None, show_header=False, pad_edge=False)
    table.add_column(width=11, no_wrap=True)
    table.add_column(width=11, no_wrap=True)
    if claim_width:
        table.add_column(width=claim_width, no_wrap=True)
    table.add_column(overflow="fold")
    for label, verdict, claim, figures in rows[["label", "verdict", "claim", "figures"]].to_numpy():
        said, found = Text(claim, no_wrap=False), Text(figures, "dim")
        cells: list[RenderableType] = [said, found] if claim_width else [Group(said, Padding.indent(found, 2))]
        table.add_row(label, Text(verdict, VERDICTS[verdict][0]), *cells)
    return table
