"""neurosim: a stochastic, agent-based simulator of forgetting, after CBMM Memo 071.

>>> import neurosim as ns
>>> result = ns.run("spacing", replicates=100)
>>> result.summary["schedule"].unique().tolist()
['crammed', 'daily', 'weekly']
"""

from importlib import import_module
from typing import Any

# Names load on first use, so that `neurosim --help` waits for neither pandas nor Numba.
# Type checkers and editors read them from __init__.pyi.
_NAMES = {
    "construction.functions": ["GFunction"],
    "construction.graphs": ["is_layered", "layered_graph", "tree_graph"],
    "construction.polynomials": ["polynomial_basis"],
    "construction.training": ["train"],
    "scenario.schedules.adaptive": ["FSRS", "SM2", "Function", "Leitner", "Target"],
    "scenario.tables.constructed_kinds": ["Polynomial", "Trained"],
    "scenario.tables.learning": ["Learning"],
    "scenario.schedules.listed": ["Fixed"],
    "scenario.loading": ["load"],
    "network.network": ["Network"],
    "scenario.tables.network_kinds": ["Traces"],
    "scenario.scenario": ["Scenario"],
    "scenario.schedules.series": ["Expanding", "Massed", "Poisson", "Process", "Uniform"],
    "scenario.tables.forgetting": ["Forgetting"],
    "scenario.tables.probes": ["Probes"],
    "scenario.tables.reinforcement": ["Reinforcement"],
    "scenario.tables.task": ["Task"],
    "scenario.tables.torch_module": ["TorchModule"],
    "scenario.tables.vesicles": ["Vesicles"],
    "engine.live.agents": ["Neuron"],
    "engine.live.review_logs": ["review_log"],
    "engine.live.simulation": ["Simulation", "replay"],
    "errors": ["InputError"],
    "fitting.fit": ["fit"],
    "fitting.fits": ["StudyFit"],
    "fitting.review_fit": ["ReviewFit"],
    "fitting.logs.analysis": ["LogAnalysis"],
    "fitting.logs.reading": ["read_reviews"],
    "memo.table": ["paper"],
    "montecarlo.passage": ["first_passage"],
    "montecarlo.rare_events": ["probability"],
    "montecarlo.sobol": ["sensitivity"],
    "api.drawing": ["draw"],
    "api.checking": ["check"],
    "planning.optimizing": ["Optimum", "optimize"],
    "planning.review_plan": ["ReviewPlan", "plan"],
    "api.event_logs": ["firing_counts", "lifetimes", "plot_raster", "survival"],
    "api.ranking": ["rank_layers"],
    "api.result": ["Result"],
    "api.running": ["read_result", "run"],
}
_MODULE_OF = {name: module for module, names in _NAMES.items() for name in names}
__all__ = sorted(_MODULE_OF)


def __getattr__(name: str) -> Any:
    if name not in _MODULE_OF:
        raise AttributeError(f"module 'neurosim' has no attribute {name!r}")
    return getattr(import_module(f"neurosim.{_MODULE_OF[name]}"), name)


def __dir__() -> list[str]:
    return __all__
