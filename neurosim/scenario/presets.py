"""Parameters of traces that were fitted to people. `docs/model.md` says to whom."""

from typing import Any

from neurosim.errors import refusal, suggest

PRESETS: dict[str, dict[str, dict[str, Any]]] = {
    "lab": {
        "network": {"kind": "traces", "neurons": 8, "threshold": 3.0},
        "forgetting": {"curve": "power", "stability": "5.35 days", "exponent": 0.454},
        "reinforcement": {"rule": "spacing", "gain": 4.25, "recruit": 0.6},
    },
    "flashcards": {
        "network": {"kind": "traces", "neurons": 8, "threshold": 3.63, "spread": 2.31, "softness": 0.45, "drift": 0.04},
        "forgetting": {"curve": "power", "stability": "0.84 days", "exponent": 0.486},
        "reinforcement": {"rule": "spacing", "gain": 4.09, "recruit": 0.655},
    },
    "facts": {
        "network": {"kind": "traces", "neurons": 8, "threshold": 5.45, "spread": 1.1, "softness": 0.3},
        "forgetting": {"curve": "power", "stability": "10.5 days", "exponent": 0.43},
        "reinforcement": {"rule": "spacing", "gain": 6.6, "recruit": 0.925, "practice": "review"}
        | {"retrieval": 3.0, "ceiling": "14 days", "refractory": "4 min"},
    },
}


def preset_keys(name: object) -> dict[str, dict[str, Any]]:
    if not isinstance(name, str) or name not in PRESETS:
        raise refusal("preset", name, f"unknown preset. {suggest(name, PRESETS)}")
    return PRESETS[name]
