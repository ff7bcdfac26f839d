"""The Transformer and the folder that stores it."""
