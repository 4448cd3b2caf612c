"""Best subset: a swap search for good models, then a branch and bound for proof."""
