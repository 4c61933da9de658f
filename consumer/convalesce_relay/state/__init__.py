"""Keeps what governs a topic: its rules, its destination, and how far it has been relayed.

`log` keeps a copy of the state topic. `revisions`, `keys`, `positions`, `purges` and `reports` each
interpret one kind of record in it. `stored` offers these to commands, and `topic_state` keeps them
current on a thread. `sender` sends only under current rules, and `relay_state` also writes.
"""
