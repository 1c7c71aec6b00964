"""What every part shares: the interfaces, compiled code, validation and storage."""
