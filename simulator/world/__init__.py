"""The virtual world: the real services, each worker in a greenlet, under a seeded scheduler and a virtual clock."""
