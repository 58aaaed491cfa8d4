"""A fit as a page."""

import re

from neurosim.fitting.fits import StudyFit
from neurosim.fitting.forecast import Forecast
from neurosim.fitting.printing import answer, print_details
from neurosim.fitting.review_fit import ReviewFit
from neurosim.reports.page import Page
from neurosim.reports.plots import new_axes
from neurosim.reports.report import add_run


def fit_report(fitted: StudyFit | ReviewFit, forecast: Forecast | None, scenario: str, notes: list[str]) -> str:
    """A log has a `forecast`. `scenario` is the fitted memory as TOML, with no history: a page is passed on."""
    page = Page(fitted._subject)
    for note in notes:
        page.print(note, style="yellow")
    if forecast:
        forecast.print_age(page)
        page.answer(forecast.answer())
        forecast.print_premises(page)
        page.print(answer(fitted))
        forecast.print_items(page)
        if forecast.result:
            page.heading(forecast.scenario.title)
            add_run(page, forecast.result, "--out FILE writes the scenario, to run.")
        page.heading("The fit")
    else:
        page.answer(answer(fitted))
    page.plots({"The data against the model": fitted.plot(new_axes(managed=False, size=(5.2, 5.2)))})
    page.heading("Parameters")
    print_details(fitted, page)
    page.heading("The fitted scenario")
    page.code(re.sub(r"\d+\.\d{9,}(e-\d+)?", lambda number: f"{float(number[0]):.6g}", scenario))
    return page.html()
