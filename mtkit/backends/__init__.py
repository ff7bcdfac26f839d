"""Search on token ids. `base.py` is the interface that every backend implements."""
