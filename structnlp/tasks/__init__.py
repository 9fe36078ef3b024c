"""Models for each task, with their training and storage."""
