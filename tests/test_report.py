"""The report of a run, its view in a notebook, and what its plots draw."""

import base64
import io
from html.parser import HTMLParser
from xml.etree import ElementTree

import numpy as np
import pytest
from builders import STANDARD_ERRORS, layered, traces
from matplotlib.figure import Figure
from numpy.testing import assert_allclose
from rich.console import Console

import neurosim as ns
from neurosim.reports.printing import print_result

NAMES = ["<script>alert(1)</script>", "$x$", "_a"]


class Read(HTMLParser):
    """What a browser would find in a page."""

    def __init__(self, page):
        super().__init__()
        self.tags, self.addresses, self.texts = [], [], []
        self.feed(page)

    def handle_starttag(self, tag, attributes):
        self.tags.append(tag)
        self.addresses += [value for name, value in attributes if name in ("src", "href")]

    def handle_data(self, data):
        self.texts.append(data)

    def texts_of_the_first_plot(self):
        return set(ElementTree.fromstring(base64.b64decode(self.addresses[0].partition(",")[2])).itertext())


def stored(scenario, folder):
    return ns.run(scenario, out=folder), Read((folder / "report.html").read_text(encoding="utf-8"))


def printed(result):
    console = Console(file=io.StringIO(), width=200, markup=False)
    print_result(result, console)
    return console.file.getvalue()


def drawn(axes, name):
    return [collection for collection in axes.collections if collection.get_gid() == name]


def key_of(axes):
    return [text.get_text() for text in axes.artists[0].get_texts()]


def test_a_report_stands_alone_has_the_answer_first_and_keeps_text_as_text(tmp_path):
    schedules = {name: {"times": [0, 1 + 4 * place]} for place, name in enumerate(NAMES)}
    changes = {"title": NAMES[0], "schedules": schedules | {"\x01": {"times": [0]}}, "probes.metrics": ["recall"]}
    result, page = stored(traces(changes), tmp_path)
    assert "script" not in page.tags and all(address.startswith("data:image/") for address in page.addresses)
    assert set(NAMES) <= set(page.texts) and set(NAMES) <= page.texts_of_the_first_plot()
    answer = next(line for line in printed(result).splitlines() if line.startswith("At day 12"))
    parts = [answer, "Paired comparisons", "Checks against the theory", (tmp_path / "scenario.toml").read_text()]
    assert sorted(parts, key=page.texts.index) == parts


@pytest.mark.parametrize("schedules", [["late"], ["early", "late"]])
def test_the_report_of_a_sweep_has_its_paired_differences(schedules, tmp_path):
    times = {"early": {"times": [0]}, "late": {"times": [11]}}
    changes = {"schedules": {name: times[name] for name in schedules}, "sweep": {"forgetting.stability": [1, 4]}}
    result, page = stored(traces(changes), tmp_path)
    cells = {"forgetting.stability": 4}, {"forgetting.stability": 1}
    gaps = result.compare(*(cells if len(schedules) == 1 else ("late", "early")))
    gap = gaps.query("metric == 'recall'")["difference"].iloc[-1]
    assert any(text.startswith(f"{100 * gap:+.1f} ±") for text in page.texts)


def test_many_probes_leave_a_report_small(tmp_path):
    stored(traces({"replicates": 2, "probes": {"every": 0.001, "until": 12, "metrics": ["recall"]}}), tmp_path)
    assert (tmp_path / "report.html").stat().st_size < 300_000


def test_a_notebook_shows_the_table_and_one_plot():
    page = Read(ns.run(traces())._repr_html_())
    assert page.tags.count("table") == page.tags.count("img") == 1 and "html" not in page.tags


@pytest.mark.parametrize(
    ("scenario", "metric"),
    [(traces(), "recall"), (traces({"reinforcement.practice": "recall"}), "recall"), (layered(), "retained")],
)
def test_the_exact_curve_goes_through_the_simulated_means(scenario, metric):
    result = ns.run(scenario.replace({"probes.metrics": [metric]}), replicates=4000)
    axes, rows = result.plot(metric, ax=Figure().subplots()), result.summary
    times, exact = drawn(axes, "exact")[0].get_segments()[0].T
    errors = np.abs(np.interp(rows["time"], times, exact) - rows["mean"])
    assert (errors <= STANDARD_ERRORS * rows["sd"] / 4000**0.5 + 1e-3).all()
    assert_allclose(drawn(axes, "practices")[0].get_offsets()[:, 0], [0, 2, 6])


def test_the_key_names_what_is_drawn_and_nothing_else():
    axes = ns.run(traces()).plot(ax=Figure().subplots())
    assert key_of(axes) == ["simulated", "95% interval of the mean", "exact", "practice"]
    random = ns.run(traces({"schedules": {"chance": {"kind": "poisson", "rate": 0.5}}}))
    assert key_of(random.plot(band="sd", ax=Figure().subplots())) == ["spread of runs (± 1 s.d.)"]


def test_only_a_run_with_chance_in_it_speaks_of_replicates():
    exact = traces({"forgetting.mode": "deterministic"})
    result = ns.run(exact)
    assert "replicates" not in printed(result) and "95%" not in printed(result)
    assert key_of(result.plot(ax=Figure().subplots())) == ["practice"]
    random_times = exact.replace({"schedules": {"chance": {"kind": "poisson", "rate": 0.5}}})
    assert "20 replicates" in printed(ns.run(random_times))


@pytest.mark.parametrize("until", [12, 13, 30, 53, 100, 365, 1000])
@pytest.mark.parametrize("others", [{}, {"schedules.once.times": [0]}])
def test_the_table_over_time_has_about_ten_rows(until, others):
    text = printed(ns.run(traces(others | {"probes": {"every": 1, "until": until}})))
    times = [int(line.split()[0]) for line in text.splitlines() if line.strip()[:1].isdigit() and "%" in line[:20]]
    assert 8 <= len(times) <= 13 and (times[0], times[-1]) == (0, until)
