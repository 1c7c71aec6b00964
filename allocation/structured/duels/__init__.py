"""Items that are compared two at a time."""
