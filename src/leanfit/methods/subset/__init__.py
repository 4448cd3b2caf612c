"""Best subset: a swap search for good models, then a branch and bound for proof.

search.py picks an engine (engine.py): least_squares/, glm/ or perspective/. proving.py drives it.
All start from swaps/, and offer what they find to incumbents.py. penalised.py adds a ridge term.
"""
