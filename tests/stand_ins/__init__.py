"""Stand-ins for a GPU, on which the real launch code and the real kernels run."""
