"""Lines, languages, sentences and subwords. No torch."""
