"""`paper`: every experiment, as one table."""

from functools import partial
from pathlib import Path

import pandas as pd

from neurosim.errors import refusal
from neurosim.io.spreadsheets import csv_pieces
from neurosim.io.writing import Contents, write_new
from neurosim.memo import (
    approximation,
    baby,
    basic_theorems,
    bernoulli,
    deterministic,
    polynomials,
    reinforcement,
    similarities,
    vesicles,
)
from neurosim.memo.findings import Finding, Plot
from neurosim.runs.collect import Progress

SECTIONS = {
    "2.5 Reinforcement": reinforcement.EXPERIMENTS,
    "4 The basic theorems": basic_theorems.EXPERIMENTS,
    "5 Polynomials": polynomials.EXPERIMENTS,
    "6 Approximation": approximation.EXPERIMENTS,
    "7.1 The deterministic model": deterministic.EXPERIMENTS,
    "7.2 The random model": bernoulli.EXPERIMENTS,
    "8 The ten similarities": similarities.EXPERIMENTS,
    "8.3 Vesicles": vesicles.EXPERIMENTS,
    "8.5 Baby forgetting": baby.EXPERIMENTS,
}


def paper(out: str | Path | None = None, *, progress: Progress | None = None) -> pd.DataFrame:
    """Put the claims of CBMM Memo 071 to the test. A row has a section, label, claim, verdict and figures.

    A claim that should hold is "holds" or "violated". One that the paper has wrong is "wrong", and one taken outside
    its hypotheses "fails here"; either is "not refuted" if its counterexample does not bite. The column `values` has
    the figures as numbers, and `source` says whether a claim is the "memo"'s or "neurosim"'s own.
    `out` is a new or empty folder for `report.html`, `claims.csv` and the plots.

    >>> paper().query("verdict == 'wrong'")["label"].iloc[0]  # doctest: +SKIP
    'Eq. 15'
    """
    folder = None if out is None else _empty_folder(out)
    experiments = [(section, experiment) for section, listed in SECTIONS.items() for experiment in listed]
    rows, plots = [], {section: list[Plot]() for section in SECTIONS}
    for done, (section, experiment) in enumerate(experiments, 1):
        for found in experiment():
            if isinstance(found, Finding):
                rows.append((section, found.label, found.claim, found.verdict, found.text, found.values, found.source))
            else:
                plots[section].append(found)
        if progress:
            progress(done, len(experiments))
    table = pd.DataFrame(rows, columns=["section", "label", "claim", "verdict", "figures", "values", "source"])
    if folder:
        _store(folder, table, plots)
    return table


def _empty_folder(out: str | Path) -> Path:
    folder = Path(out).expanduser()
    try:
        folder.mkdir(parents=True, exist_ok=True)
        if any(folder.iterdir()):
            raise refusal("out", str(folder), "is not empty. Choose a new folder.")
    except OSError as error:
        raise refusal("out", str(folder), f"cannot be written: {error.strerror}. Choose a new folder.") from None
    return folder


def _store(folder: Path, table: pd.DataFrame, plots: dict[str, list[Plot]]) -> None:
    from neurosim.memo.plots import draw  # matplotlib is slow to import
    from neurosim.memo.report import paper_report

    claims = "".join(csv_pieces(table.drop(columns="values"))).encode("utf-8-sig")  # Excel needs the mark
    files: dict[str, Contents] = {"claims.csv": claims, "report.html": paper_report(table, plots).encode()}
    for section, panels in plots.items():
        name = f"{section.lower().replace(' ', '-')}.png"
        files[name] = partial(draw(section, panels).savefig, format="png", dpi=130)
    write_new({folder / name: contents for name, contents in files.items()})
