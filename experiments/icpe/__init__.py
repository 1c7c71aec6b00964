"""Studies of the learned explorers."""
