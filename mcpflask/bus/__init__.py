"""What must cross workers: change notifications, and a 2025 client's answers and cancellations."""
