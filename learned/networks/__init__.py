"""The explorer: its networks, and how they play an episode."""
