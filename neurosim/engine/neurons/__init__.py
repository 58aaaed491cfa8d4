"""The neurons of a block: their state, the kernels that change it, and their exact retention."""
