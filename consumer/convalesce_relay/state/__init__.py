"""Keeps what governs a topic: its rules, its destination, and how far it has been relayed.

`log` keeps a copy of the state topic. `revisions`, `destination`, `positions`, `purges` and
`reports` each interpret one kind of record in it. `stored` offers these to commands, `topic_state`
keeps them current on a thread, and `sender` sends only under current rules.
"""
