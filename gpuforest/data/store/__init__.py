"""The store of training frames, in memory or as one mapped file."""
