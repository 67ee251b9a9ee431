"""Depth as files hold it: formats, units, and the signs that numbers are not depth."""
