"""The leanfit command."""
