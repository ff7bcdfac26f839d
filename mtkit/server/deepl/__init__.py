"""DeepL's protocol."""
