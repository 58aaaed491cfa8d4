"""`paper`: every experiment, as one table."""

from pathlib import Path

import pandas as pd

from neurosim.errors import refusal
from neurosim.io.writing import write_new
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
from neurosim.memo.notes import Notes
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
    notes = {section: Notes() for section in SECTIONS}
    for done, (section, experiment) in enumerate(experiments, 1):
        experiment(notes[section])
        if progress:
            progress(done, len(experiments))
    rows = [{"section": section} | finding for section, own in notes.items() for finding in own.findings]
    table = pd.DataFrame(rows, columns=["section", "label", "claim", "verdict", "figures", "values", "source"])
    if folder:
        from neurosim.memo.report import report_files  # matplotlib is slow to import

        write_new({folder / name: contents for name, contents in report_files(table, notes).items()})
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
