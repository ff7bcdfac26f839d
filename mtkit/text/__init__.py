"""Users' text in: encodings, lines, sentences and subwords. No torch."""
