"""A translation memory: the user's own translations, and how to find the nearest of them."""
