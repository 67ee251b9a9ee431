"""Splitting a class's pixels into separate objects, and measuring each in 3D."""
