"""Real servers under checked load, natively or preloaded."""
