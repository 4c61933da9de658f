"""A seeded fault run: hosts publish while relays, a broker and the receiver all fail."""
