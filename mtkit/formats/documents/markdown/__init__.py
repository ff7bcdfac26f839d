"""Markdown and MDX: their syntax, the text that is read from them, and how it is written back."""
