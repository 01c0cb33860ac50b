"""What each kind of job does, and the workers that run them."""
