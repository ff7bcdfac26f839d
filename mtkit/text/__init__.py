"""Lines, languages, sentences, subwords and trees. No torch."""
