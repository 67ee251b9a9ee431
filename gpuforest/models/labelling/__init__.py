"""Applying a trained model to frames: predictors on a device, and the labeller that feeds them."""
