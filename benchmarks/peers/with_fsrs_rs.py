"""The simulator of fsrs-rs, set to our course: no learning steps, a first rating of Again, and Good for a pass.

Its learner is FSRS's own memory model and ours is made of neurons, so the two have no mean in common. What is checked
is that both run the same scheduler on the same course.
"""

import fsrs_rs_python as fsrs
import numpy as np

import neurosim as ns


def prepare(scenario: ns.Scenario):
    """The job returns the count of reviews, first studies included, or 0 if a check fails."""
    schedule, config = scenario.schedules["a"], fsrs.default_simulator_config()
    config.deck_size, config.learn_span = scenario.network.items, round(scenario.probes.times[-1]) + 1
    config.learn_limit, config.review_limit = schedule.new_per_day, schedule.daily_limit or config.review_limit
    config.max_cost_perday, config.learning_step_count, config.relearning_step_count = float("inf"), 0, 0
    config.first_rating_prob, config.review_rating_prob = [1, 0, 0, 0], [0, 1, 0]
    same_scheduler = _same_intervals(scenario)

    def job():
        runs = [fsrs.simulate(schedule.weights, schedule.retention, config, k) for k in range(scenario.replicates)]
        new, reviews = np.array([(run.learn_cnt_per_day, run.review_cnt_per_day) for run in runs]).swapaxes(0, 1)
        busiest = reviews.max()
        same_course = (new.sum(1) == config.deck_size).all() and busiest == (schedule.daily_limit or busiest)
        return int(new.sum() + reviews.sum()) if same_scheduler and same_course else 0

    return job


def _same_intervals(scenario: ns.Scenario) -> bool:
    """Whether fsrs-rs, given the outcomes of one of our replicates, chooses our intervals, to its float32."""
    schedule = scenario.schedules["a"]
    scheduler, misses = fsrs.FSRS(schedule.weights), []
    for _, card in ns.review_log(scenario.replace({"schedules.a.daily_limit": None})).groupby("item"):
        memory, elapsed = None, 0
        for passed, ours in zip(card.recalled, np.diff(card.time), strict=False):
            states = scheduler.next_states(memory, schedule.retention, elapsed)
            state = states.good if passed else states.again
            misses.append(abs(max(state.interval, 1) - ours))
            memory, elapsed = state.memory, round(ours)
    return max(misses) < 0.51
