"""People beside the model, as docs/evidence.md: python analysis/evidence.py [--logs LOG ...] [--class LOG]

A section whose logs are not given stays as it is. `--logs` needs fsrs-rs-python.
"""

import argparse
import re
import sys
import textwrap
from functools import cache
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd

import neurosim as ns

ROOT = Path(__file__).parents[1]
sys.path.insert(0, str(ROOT))

from analysis import against_fsrs, rival_models  # noqa: E402

PAGE, FIGURE = ROOT / "docs/evidence.md", ROOT / "docs/figures/evidence.png"
EXPERIMENTS = {
    "cepeda2008": "Cepeda et al. 2008",
    "roediger2006_1": "Roediger & Karpicke 2006, 1",
    "roediger2006_2": "Roediger & Karpicke 2006, 2",
    "hopper": "Hopper & Huber",
}
SAVINGS = {"Ebbinghaus 1885": "ebbinghaus1885", "Murre & Dros 2015": "murre_dros2015"}
BEST_GAPS = {7: 3, 35: 8, 70: 12, 350: 27}  # of Cepeda et al. 2008, by days to the test
GAPS = np.arange(0, 105.5, 0.5)
OURS = "Ours"


def data(name):
    return pd.read_csv(ROOT / f"analysis/data/{name}.csv")


CEPEDA = data("cepeda2008").drop(columns="condition").assign(experiment="cepeda2008")
STUDIES = pd.concat([CEPEDA, data("testing_effect")], ignore_index=True)


@cache
def models():
    """By name, a function from a study table to its recall. Each was fitted to all four experiments at once."""
    free = ["stability", "exponent", "gain", "recruit", "threshold", "spread"]  # not held near a preset with retrieval
    return {
        OURS: ns.fit(STUDIES).predict,
        "Ours, without retrieval": ns.fit(STUDIES, free=free, changes={"reinforcement.retrieval": 0}).predict,
        "ACT-R": rival_models.fit_act_r(STUDIES),
    }


@cache
def models_of_cepeda():
    """Each was fitted to that study alone, but for the last."""
    return {
        "Ours (`lab`)": ns.fit(CEPEDA).predict,
        "The memo's rule, `count`": ns.fit(CEPEDA, changes={"reinforcement.rule": "count"}).predict,
        "ACT-R": rival_models.fit_act_r(CEPEDA),
        "FSRS-6, five weights fitted": rival_models.fit_fsrs(CEPEDA),
        "FSRS-6, not fitted": rival_models.fit_fsrs(),
    }


def rmse(predict, table):
    return 100 * np.sqrt(np.mean((predict(table) - table["recall"]) ** 2))


def by_gap(predict, delay):
    """Recall `delay` days after a second session, for each of the gaps."""
    days = [f"0 {gap}" for gap in GAPS]
    return predict(pd.DataFrame({"experiment": "cepeda2008", "practice_days": days, "test_day": GAPS + delay}))


def best_gaps(predict):
    return [GAPS[by_gap(predict, delay).argmax()] for delay in BEST_GAPS]


def savings_fits(name):
    """Savings are a share of the memory itself, so one neuron stands for it: the value is recruit·φ(t)."""
    free = {"exponential": ["stability", "recruit"], "power": ["stability", "exponent", "recruit"]}
    one = {"network.neurons": 1, "network.threshold": 1}
    return {curve: ns.fit(data(name), free=free[curve], changes=one | {"forgetting.curve": curve}) for curve in free}


def markdown(corner, columns, rows, form="{:.1f}"):
    cells = [[name, *(value if isinstance(value, str) else form.format(value) for value in row)] for name, row in rows]
    lines = [[corner, *columns], ["---"] * (1 + len(columns)), *cells]
    return "\n".join(f"| {' | '.join(map(str, line))} |" for line in lines)


def forgetting():
    rows = [
        (
            study,
            [", ".join(f"{100 * error:.1f}" for error in fit.scores["model"]) for fit in savings_fits(name).values()],
        )
        for study, name in SAVINGS.items()
    ]
    return f"""**Fitted.** Savings after one study, over a month, taken as the share of neurons retained.

{markdown("RMSE: fitted, held out", ["Exponential curve", "Power curve"], rows)}

The power curve is clearly better for Ebbinghaus. The seven points of Murre & Dros do not tell the two apart."""


def spacing():
    rows = [(name, [f"{rmse(model, CEPEDA):.1f}", *best_gaps(model)]) for name, model in models_of_cepeda().items()]
    table = markdown("", ["RMSE", *(f"Best gap: test after {delay}" for delay in BEST_GAPS)], [
        ("People", ["", *BEST_GAPS.values()]), *rows
    ], "{:g}")  # fmt: skip
    held_out = 100 * ns.fit(CEPEDA).scores["model"]["held out"]
    return f"""**Fitted.** In the 37 cells of Cepeda et al. 2008, people learned facts, reviewed them once after a
gap, and were tested 7 to 350 days later. A gap helps (the spacing effect), and the best gap grows with the time to
the test (the lag effect). Each model but the last is fitted to this study alone. Gaps are in days, and were tried
up to {GAPS[-1]:g}.

{table}

With each cell left out in turn, ours misses by {held_out:.1f} points. Under the memo's own rule a longer gap never
helps."""


def testing():
    errors = [
        (name, [rmse(model, STUDIES[STUDIES["experiment"] == own]) for own in EXPERIMENTS])
        for name, model in models().items()
    ]
    cells = STUDIES[STUDIES["experiment"] != "cepeda2008"]
    shares = np.column_stack([cells["recall"], *(model(cells) for model in models().values())])
    rows = []
    for row, days, own in zip(cells.itertuples(), rival_models.moments(cells), shares, strict=True):
        delay = days[-1] - days[-2]
        when = f"{delay:.0f} d" if delay > 0.5 else f"{1440 * delay:.0f} min"
        rows.append((EXPERIMENTS[row.experiment], [row.practices.replace(" ", ", "), when, *(100 * own)]))
    return f"""**Fitted.** Rereading wins a test within minutes, and having been tested wins days later. Each model
is fitted to four experiments at once, each with two parameters of its own. ACT-R has one kind of practice, so it
cannot tell a test from a study. FSRS-6 has no test without feedback, and does not apply.

{markdown("RMSE", EXPERIMENTS.values(), errors)}

{markdown("Recall, %", ["Practices", "Test after", "People", *models()], rows, "{:.0f}")}

**Failures.** The model has the crossover, but too late in Roediger & Karpicke's first experiment, where ACT-R comes
closer on average. It misses Hopper & Huber's drop within the first minutes, and their gain from a second study."""


def years():
    designs = (13, 14), (26, 14), (13, 56)
    days = [np.arange(sessions) * gap for sessions, gap in designs]
    tests = [own[-1] + 5 * 365.25 for own in days]
    table = pd.DataFrame({"practice_days": [" ".join(map(str, own)) for own in days], "test_day": tests})
    rivals = {
        "Ours (`facts`)": ns.fit(CEPEDA, "facts", free=[]).predict,
        **{name: model for name, model in models_of_cepeda().items() if "memo" not in name},
    }
    rows = [(name, 100 * model(table.assign(experiment="cepeda2008"))) for name, model in rivals.items()]
    columns = [f"{sessions} sessions, {gap} days apart" for sessions, gap in designs]
    return f"""**Predicted.** Bahrick et al. 1993 found that 13 sessions 56 days apart were retained about as well
as 26 at 14 days, over one to five years. No model here was fitted to that, though we chose the form of the
retrieval term with it in mind. We have no table of the study, so only the order can be judged. Each rival is the
one fitted to Cepeda et al. above.

{markdown("Recall after five years, %", columns, rows, "{:.0f}")}"""


def review_logs(paths):
    logs = {path.stem: ns.read_reviews(path) for path in paths}
    losses = pd.DataFrame({name: against_fsrs.losses(log) for name, log in logs.items()})
    change = (100 * (losses / losses.loc[against_fsrs.BASELINE] - 1).mean(axis=1)).map("{:+.1f}%".format)
    rows = [("Reviews", [*(f"{len(log):,}" for log in logs.values()), ""]), *losses.assign(change=change).iterrows()]
    tests = pd.concat(map(against_fsrs.backtests, logs.values()))
    return f"""**Predicted**, by fits to each person's earlier reviews. The score is the log loss on each card's
first review of a later day, in five time-ordered folds. Lower is better. FSRS-6 is optimised by `fsrs-rs-python`,
and sees all four grades.

{markdown("", [*logs, "Mean change from FSRS-6"], rows, "{:.4f}")}

Form draws on the learner's other cards, which FSRS does not see, so the row above it is the like-for-like one. The
model and its priors were chosen on [five logs](../analysis/data/README.md#logs), and `flashcards` was fitted to
py-fsrs. On those the lead is optimistic, so run the script on yours.

**Failures.** On passes and fails alone the fit is only level with FSRS-6. Without a fit, `flashcards` can be worse
than a constant.

Each log was also cut at half and at three quarters, to forecast the share passed at each card's next review, with a
95% range. {against_fsrs.in_short(tests)}"""


def a_class(path):
    log = ns.read_reviews(path)
    size = f"{len(log):,} trials of {log['learner'].nunique():,} people on {log['item'].nunique():,} items"
    rows = [(name, [loss]) for name, loss in against_fsrs.losses_of_a_class(log).items()]
    return f"""**Predicted**, for learners that the fit never saw. The log has {size}. The model is fitted to every
other learner, and scored on every answer of the rest.

{markdown("", ["Log loss"], rows, "{:.3f}")}"""


def draw():
    figure, (left, right) = plt.subplots(1, 2, figsize=(10, 4), sharey=True, layout="constrained")
    gaps, delays = np.array([(own[-2], own[-1] - own[-2]) for own in rival_models.moments(CEPEDA)]).T
    for delay in BEST_GAPS:
        (line,) = left.plot(GAPS, by_gap(models()[OURS], delay), label=f"test after {delay} days")
        own = (delays.round() == delay) & (gaps > 0)
        left.plot(gaps[own], CEPEDA["recall"][own], "o", color=line.get_color(), markersize=4)
    for practices, rows in STUDIES.query("experiment == 'roediger2006_2'").groupby("practices", sort=False):
        curve = rows.iloc[[0] * 60].assign(test_day=np.linspace(*rows["test_day"], 60))
        (line,) = right.plot(curve["test_day"], models()[OURS](curve), label=practices.replace(" ", ", "))
        right.plot(rows["test_day"], rows["recall"], "o", color=line.get_color(), markersize=4)
    left.set(title="Spacing (Cepeda et al. 2008)", xlabel="Gap before the review (days)", ylim=(0, 1.02))
    left.set_ylabel("Recall: people (dots) and the model (lines)")
    right.set(title="Testing (Roediger & Karpicke 2006)", xlabel="Day of the test")
    for axes, place in ((left, "upper right"), (right, "lower left")):
        axes.legend(frameon=False, loc=place, fontsize="small", ncols=1 + (axes is left))
        axes.spines[["top", "right"]].set_visible(False)
    return figure


INTRODUCTION = """# Evidence

How far does the model behave like people? Each finding here is either **fitted**, which shows only that the model
can follow it, or **predicted**. An RMSE is a root mean square error, in points of recall. The studies and their
sources are in [analysis/data](../analysis/data/README.md). ACT-R is the model of Pavlik & Anderson 2005, as
`analysis/rival_models.py` has it.

`python analysis/evidence.py --logs LOG ... --class LOG` makes this page. The logs are real people's, and are not
part of the project.

![Recall against the gap before a review, and after study or tests](figures/evidence.png)"""


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--logs", nargs="+", type=Path, help="flashcard logs, each of one person")
    parser.add_argument("--class", dest="pupils", type=Path, help="a log with the column `learner`")
    given = parser.parse_args()
    parts = re.split(r"^## (.*)\n", PAGE.read_text("utf-8") if PAGE.exists() else "", flags=re.M)
    old = dict(zip(parts[1::2], map(str.strip, parts[2::2]), strict=True))
    sections = {
        "Forgetting": forgetting(),
        "Spacing and lag": spacing(),
        "Testing": testing(),
        "Practice over years": years(),
        "Flashcard logs": given.logs and review_logs(given.logs),
        "A class": given.pupils and a_class(given.pupils),
    }
    texts = [f"## {title}\n\n{text or old[title]}" for title, text in sections.items() if text or title in old]
    blocks = "\n\n".join([INTRODUCTION, *texts]).split("\n\n")
    blocks = [own if own[0] in "|#!" else textwrap.fill(own, 120, break_on_hyphens=False) for own in blocks]
    PAGE.write_text("\n\n".join(blocks) + "\n", "utf-8")
    draw().savefig(FIGURE, dpi=110)


if __name__ == "__main__":
    main()
