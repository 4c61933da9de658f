"""A seeded fault run: hosts publish while gateways, relays, a broker and the receiver all fail."""
