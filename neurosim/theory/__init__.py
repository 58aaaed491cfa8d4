"""The paper's claims, and the checks of a run's tables against them."""
