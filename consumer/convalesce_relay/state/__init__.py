"""Keeps what governs a topic: its rules, its destination, and how far it has been relayed.

`log` copies the state topic. `revisions`, `destination` and `reports` are pure readings of that
copy. `stored` joins them for commands, and `topic_state` keeps them current for a sender.
"""
