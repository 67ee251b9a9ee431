"""Painting masks in a browser while a model learns from them: the project, the server and its page."""
