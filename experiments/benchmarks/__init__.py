"""Speed, memory and reliability."""
