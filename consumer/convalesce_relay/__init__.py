"""The relay: the service that ships events to Convalesce, and the commands around it."""
