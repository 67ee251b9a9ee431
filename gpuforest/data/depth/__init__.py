"""Depth as files hold it: encodings, units, and the signs that numbers are not depth."""
