"""What is kept of each wagon, and how an event changes it."""
