"""The people in a raw frame: who is where, their parts and joints, and who is who over time."""
