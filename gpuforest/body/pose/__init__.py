"""Joints in 3D from a model of body parts, and their scores."""
