"""Metrics, tests of significance, and the tables and pages that show them. No torch."""
