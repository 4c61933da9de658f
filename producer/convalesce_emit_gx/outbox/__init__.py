"""Keeps events on disk while Kafka or the gateway is away, and publishes them later."""
