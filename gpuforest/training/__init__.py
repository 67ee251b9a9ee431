"""What all methods train with: settings, sampling, bagging, boosting, budgets, checkpoints and clusters."""
