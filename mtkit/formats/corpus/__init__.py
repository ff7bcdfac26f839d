"""Readers of parallel files: tables, translation memories, records and archives."""
