"""Talks to the Kafka cluster, and turns its errors into problems that name their fix."""
