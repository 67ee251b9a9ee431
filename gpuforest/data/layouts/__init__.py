"""Finding a folder's frames, and pairing each with its mask and other images."""
