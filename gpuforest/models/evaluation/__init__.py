"""Scoring a model against the truth."""
