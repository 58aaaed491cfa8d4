"""The report of a run, its view in a notebook, and what its plots draw."""

import io
import re
from html.parser import HTMLParser
from xml.etree import ElementTree

import matplotlib.pyplot as plt
import numpy as np
import pytest
from matplotlib.figure import Figure
from numpy.testing import assert_allclose
from rich.console import Console

import neurosim as ns
from neurosim.reports.printing import print_result
from tests.support.builders import STANDARD_ERRORS, figures, layered, traces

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
    assert "script" not in page.tags and not page.addresses
    legend = re.search(r'class="legend">.*?</div>', (tmp_path / "report.html").read_text("utf-8"), re.S)[0]
    assert set(NAMES) <= set(Read(legend).texts)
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


def first_panel(page):
    """The plot, and functions that read a place in it off its own axes."""
    panel = ElementTree.fromstring(re.search(r'class="frame">(.*?)</div>', page, re.S)[1])
    up = [(float(text.get("y")[:-1]), float(text.text.rstrip("%"))) for text in panel.findall("text")]
    across = [(float(tick.get("x")[:-1]), float(tick.find("text").text)) for tick in panel.findall("svg")]
    return panel, *(np.poly1d(np.polyfit(*np.transpose(ticks), 1)) for ticks in (across, up))


@pytest.mark.parametrize(("build", "metric", "scale"), [(traces, "recall", 100), (layered, "output", 1)])
def test_a_reports_plot_puts_each_mean_where_its_axes_say(build, metric, scale):
    result = ns.run(build({"probes.metrics": [metric]}))
    panel, time_at, value_at = first_panel(result._repr_html_())
    x, y = np.array([[float(dot.get(name)[:-1]) for name in ("cx", "cy")] for dot in panel.iter("circle")]).T
    means = scale * result.summary["mean"]
    assert_allclose(time_at(x), result.summary["time"], atol=0.01)
    assert_allclose(value_at(y), means, atol=np.ptp(means) / 500)


def test_a_plot_of_very_many_probes_keeps_its_peaks():
    keys = {"probes": {"every": 0.002, "until": 12, "metrics": ["retained"]}, "forgetting.mode": "deterministic"}
    result = ns.run(traces(keys | {"forgetting.stability": 0.01}))
    panel, _, value_at = first_panel(result._repr_html_())
    heights = [float(point.split(",")[1]) for point in panel.find(".//path[@class='line']").get("d").split()]
    assert len(heights) < 1100 and sum(np.isclose(value_at(heights), 70, atol=0.1)) == 3


@pytest.mark.parametrize(
    "keys",
    [{"replicates": 1}, {"probes.times": [0]}, {"forgetting.stability": "inf"}, {"forgetting.stability": 1e-9}],
    ids=str,
)
@pytest.mark.parametrize("metric", ["output", "error", "practices"])
def test_a_plot_without_a_range_or_a_band_still_has_its_axes(keys, metric):
    panel, *_ = first_panel(ns.run(layered(keys | {"probes.metrics": [metric]}))._repr_html_())
    assert "nan" not in ElementTree.tostring(panel, "unicode") and panel.find(".//circle") is not None


def test_many_probes_leave_a_report_small(tmp_path):
    stored(traces({"replicates": 2, "probes": {"every": 0.001, "until": 12, "metrics": ["recall"]}}), tmp_path)
    assert (tmp_path / "report.html").stat().st_size < 300_000


def test_a_notebook_shows_the_table_and_one_plot():
    page = Read(ns.run(traces())._repr_html_())
    assert page.tags.count("table") == page.tags.count("figure") == 1 and "html" not in page.tags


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


@pytest.mark.parametrize("mode", ["bernoulli", "deterministic"])
def test_a_report_with_intervals_says_what_they_leave_out(mode, tmp_path):
    _, page = stored(traces({"forgetting.mode": mode}), tmp_path)
    assert any("sampling error only" in text for text in page.texts) == (mode == "bernoulli")


def test_a_table_too_wide_for_the_screen_wraps_with_its_headers(tmp_path):
    name = "a_name_that_is_far_too_long_for_a_phone"
    stored(traces({f"schedules.{name}.times": [1], "sweep": {"forgetting.stability": [1, 4]}}), tmp_path)
    page = (tmp_path / "report.html").read_text("utf-8")
    tables = [
        ElementTree.fromstring(table.replace("<wbr>", "")) for table in re.findall("<table.*?</table>", page, re.S)
    ]
    assert len(tables) == 2
    for table in tables:
        width, (head, *rows) = int(table.get("class").removeprefix("needs-")), table
        assert width > len(name) + 10 and f"@container (width < {width}ch) {{\n  .neurosim .needs-{width}," in page
        assert all([cell.get("data-header") for cell in row] == [cell.text for cell in head] for row in rows)


@pytest.mark.parametrize(("rate", "words"), [(0.41, "at about equal cost."), (1, "more practices an item.")])
def test_costs_that_differ_only_by_chance_are_about_equal(rate, words):
    schedules = {"chance": {"kind": "poisson", "rate": rate}, "early": {"times": np.arange(6) / 100}}
    result = ns.run(traces({"schedules": schedules}), replicates=100)
    assert figures(result, "practices")[-1] != 6
    assert printed(result).splitlines()[2].endswith(words)


def test_a_notebook_shows_the_best_times_and_the_ranked_layers_as_tables():
    best, ranking = ns.optimize(traces(), 2, exam=10), ns.rank_layers(layered())
    for shown, cell in (best, f"{best.recall:.1%}"), (ranking, ranking.table["name"][0]):
        page = Read(shown._repr_html_())
        assert page.tags.count("table") == 1 and cell in page.texts


@pytest.mark.parametrize("sweep", [{}, {"forgetting.stability": [1, 4]}])
@pytest.mark.parametrize(("count", "name"), [(2, "plan"), (12, "a schedule with a name that goes on and on")])
def test_the_legend_is_clear_of_the_curves_and_all_text_is_within_the_figure(count, name, sweep):
    schedules = {f"{name} {day}": {"times": [day]} for day in range(count)}
    figure = ns.run(traces({"title": "A long title " * 10, "schedules": schedules, "sweep": sweep})).plot().figure
    figure.draw_without_rendering()
    legend, drawn_on = figure.axes[0].get_legend() or figure.legends[0], figure.get_tightbbox()
    plt.close(figure)
    assert set(schedules) <= {text.get_text() for text in legend.get_texts()}
    assert not any(legend.get_window_extent().overlaps(axes.bbox) for axes in figure.axes)
    assert 0 <= drawn_on.x0 < drawn_on.x1 <= figure.get_figwidth()


def test_a_report_shows_the_layers_that_were_measured(tmp_path):
    ns.run(ns.load("deep", {"probes.by": ["layer"]}), replicates=3, out=tmp_path)
    report = (tmp_path / "report.html").read_text()
    assert "By layer, under" in report and "layer 2" in report
