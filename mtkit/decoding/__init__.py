"""Search, and the Translator that takes raw text through it."""
