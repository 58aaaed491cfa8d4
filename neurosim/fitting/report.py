"""A fit as a page."""

import pandas as pd

from neurosim.fitting.fits import ReviewFit, StudyFit
from neurosim.fitting.printing import answer, print_at_risk, print_details, subject
from neurosim.reports.page import Page
from neurosim.reports.plots import new_axes
from neurosim.reports.report import add_run
from neurosim.reports.result import Result


def fit_report(
    fitted: StudyFit | ReviewFit, at_risk: pd.DataFrame | None, when: str, exam: Result | None, scenario: str
) -> str:
    """A log has its items `at_risk` at some time, and may have a run up to an `exam`. `scenario` is TOML."""
    page = Page(subject(fitted))
    page.answer(answer(fitted))
    if exam:
        page.heading(exam.scenario.title)
        add_run(page, exam, "--out FILE writes the scenario, to run.")
        page.heading("The fit")
    page.plots({"The data against the model": fitted.plot(new_axes(managed=False, size=(5.2, 5.2)))})
    page.heading("Parameters")
    print_details(fitted, page)
    if at_risk is not None:
        print_at_risk(at_risk, when, page)
    page.heading("The fitted scenario")
    page.code(scenario)
    return page.html()
