"""Human bodies: their parts, a simulator of depth frames, and the joints that a model's labels locate."""
