"""The search for bugs: a random scenario for each seed, and the shrinking of one that fails."""
