"""From a table to its columns' roles, and a summary of each arm."""
