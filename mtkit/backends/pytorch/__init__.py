"""The reference backend, and the one that runs on a GPU."""
