"""The files that describe a camera, and the checks that it fits the frames."""
