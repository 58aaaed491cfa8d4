"""neurosim: a stochastic, agent-based simulator of forgetting, after CBMM Memo 071.

>>> import neurosim as ns
>>> result = ns.run("spacing", replicates=100)
>>> result.summary["schedule"].unique().tolist()
['crammed', 'daily', 'weekly']
"""

import lazy_loader

# The names in __init__.pyi load on first use, so that `neurosim --help` waits for neither pandas nor Numba.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
