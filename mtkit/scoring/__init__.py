"""BLEU, chrF and significance. No torch."""
