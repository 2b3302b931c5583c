"""The one training loop: sampling, schedules, budgets, checkpoints, several processes and progress."""
