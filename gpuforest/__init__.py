"""Label every pixel of a depth image with decision forests."""

__version__ = "0.1.0"
