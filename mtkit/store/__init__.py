"""The stored formats: prepared data, runs and models. No torch."""
