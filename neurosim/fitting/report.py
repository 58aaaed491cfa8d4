"""A fit as a page."""

from neurosim.fitting.fits import ReviewFit, StudyFit
from neurosim.fitting.forecast import Outlook
from neurosim.fitting.printing import answer, print_details, subject
from neurosim.reports.page import Page
from neurosim.reports.plots import new_axes
from neurosim.reports.report import add_run


def fit_report(fitted: StudyFit | ReviewFit, outlook: Outlook | None, scenario: str) -> str:
    """A log has an `outlook`. `scenario` is TOML."""
    page = Page(subject(fitted))
    if outlook:
        page.answer(outlook.answer())
        outlook.print_premises(page)
        page.print(answer(fitted))
        outlook.print_items(page)
        if outlook.result:
            page.heading(outlook.scenario.title)
            add_run(page, outlook.result, "--out FILE writes the scenario, to run.")
        page.heading("The fit")
    else:
        page.answer(answer(fitted))
    page.plots({"The data against the model": fitted.plot(new_axes(managed=False, size=(5.2, 5.2)))})
    page.heading("Parameters")
    print_details(fitted, page)
    page.heading("The fitted scenario")
    page.code(scenario)
    return page.html()
