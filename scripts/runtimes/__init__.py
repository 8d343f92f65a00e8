"""Real runtimes and tools, natively and preloaded: their results and their kernel threads."""
