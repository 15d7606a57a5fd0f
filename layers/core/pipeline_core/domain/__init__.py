"""What a task is, and how it moves: plan, account, call and `advance`. Pure."""
