"""The Transformer, as the paper has it."""
