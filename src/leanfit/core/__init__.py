"""The records and definitions that every other layer shares."""
