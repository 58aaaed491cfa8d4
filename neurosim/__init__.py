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
    "description.adaptive": ["FSRS", "SM2", "Function", "Leitner", "Target"],
    "description.constructed_kinds": ["Polynomial", "Trained"],
    "description.learning": ["Learning"],
    "description.listed": ["Fixed"],
    "description.loading": ["load"],
    "description.network": ["Network"],
    "description.network_kinds": ["Traces"],
    "description.scenario": ["Scenario"],
    "description.schedules": ["Expanding", "Massed", "Poisson", "Process", "Uniform"],
    "description.sections": ["Forgetting", "Probes", "Reinforcement"],
    "description.task": ["Task"],
    "description.torch_module": ["TorchModule"],
    "description.vesicles": ["Vesicles"],
    "engine.neuron": ["Neuron"],
    "engine.review_logs": ["review_log"],
    "engine.simulation": ["Simulation", "replay"],
    "errors": ["InputError"],
    "fitting.fits": ["ReviewFit", "StudyFit", "fit"],
    "fitting.log_analysis": ["LogAnalysis"],
    "fitting.logs": ["read_reviews"],
    "memo.table": ["paper"],
    "reports.drawing": ["draw"],
    "reports.checking": ["check"],
    "reports.optimizing": ["Optimum", "optimize"],
    "reports.event_logs": ["firing_counts", "lifetimes", "plot_raster", "survival"],
    "reports.ranking": ["rank_layers"],
    "reports.result": ["Result"],
    "reports.running": ["read_result", "run"],
}
_MODULE_OF = {name: module for module, names in _NAMES.items() for name in names}
__all__ = sorted(_MODULE_OF)


def __getattr__(name: str) -> Any:
    if name not in _MODULE_OF:
        raise AttributeError(f"module 'neurosim' has no attribute {name!r}")
    return getattr(import_module(f"neurosim.{_MODULE_OF[name]}"), name)


def __dir__() -> list[str]:
    return __all__
