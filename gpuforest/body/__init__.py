"""Human bodies: a depth simulator, motion capture, body parts and their joints."""
