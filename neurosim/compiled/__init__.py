"""What Numba needs to run the laws at full speed. Nothing here knows about forgetting."""

from neurosim.compiled import elementary  # noqa: F401  (teaches np.log and np.exp to take vectors)
