"""The methods: each is a function from a Problem to a Path."""
