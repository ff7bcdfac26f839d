"""One adapter for each format of document: text units out, translations in."""
