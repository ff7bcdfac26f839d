"""The steps, as functions. The commands call them, and `mtkit` exports the public ones."""
