"""Models: what they share, and each way of training trees."""
