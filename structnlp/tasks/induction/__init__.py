"""Structure from unlabelled text: word classes, dependencies, brackets and segments."""
