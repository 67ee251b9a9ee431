"""The features that a tree may split on, and their responses as a matrix."""
