"""The providers' batch APIs, which answer later at half the price."""
