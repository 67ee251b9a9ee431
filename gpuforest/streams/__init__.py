"""Frames from files, recordings and cameras, and the pipeline that labels them as they come."""
