"""What is decided from a model's structure before any kernel runs."""
