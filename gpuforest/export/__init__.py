"""A model as a C++ library that needs no Python. Its sources are in `project`."""
