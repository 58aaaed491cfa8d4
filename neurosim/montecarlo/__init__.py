"""Questions that a mean does not answer: how soon, how rare, and what matters."""
