"""Models label rows for themselves or for each other."""
