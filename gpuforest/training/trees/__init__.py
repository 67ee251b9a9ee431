"""The grower, what a tree is fitted to, and finished trees as flat arrays."""
