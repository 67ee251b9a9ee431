"""How ensembles of trees are trained: which samples each tree gets, and what is done with the tree."""
