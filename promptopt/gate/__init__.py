"""What a candidate must pass to become a version."""
