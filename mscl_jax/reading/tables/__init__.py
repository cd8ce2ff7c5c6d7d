"""Tables as people save them. A fault is named with its place, and no row is dropped silently."""
