"""Judging models and methods: comparison, stability and inference."""
