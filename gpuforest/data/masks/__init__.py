"""Masks and annotations as files hold them, and the classes that they name."""
