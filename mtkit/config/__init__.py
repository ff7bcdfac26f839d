"""Settings that users write: architecture, recipe and search options. No torch."""
