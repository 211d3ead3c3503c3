"""What a job may spend, and the workers that run its blocks."""
