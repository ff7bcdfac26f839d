"""`mtkit serve`: two HTTP protocols and a page, on top of the Translator."""
