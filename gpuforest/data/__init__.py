"""Frames, masks, cameras, datasets and the frame store."""
