"""Scenarios whose numbers must be the same on every processor."""

from tests.support.builders import layered, traces


def scenarios():
    human = {"network.items": 41, "network.spread": 1.5, "network.softness": 0.5, "network.drift": 0.1}
    power = {"forgetting.curve": "power", "forgetting.exponent": 0.486, "replicates": 300}
    count = {"reinforcement": {"rule": "count", "boost": 0.3}, "schedules.random": {"kind": "poisson", "rate": 0.5}}
    return {
        "spacing": traces(human | power),
        "count": traces(human | power | count | {"network.neurons": 3}),
        "independent": traces(human | count | {"forgetting.mode": "independent"}),
        "network": layered(power, sizes=(3, 21, 9, 2), activation="tanh"),
    }
