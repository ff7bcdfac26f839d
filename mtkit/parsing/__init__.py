"""All that only the constituency parser needs (section 6.3)."""
