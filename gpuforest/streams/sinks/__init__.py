"""Where results go. A sink is any function of a `Result`, and is called with one frame's after another."""
