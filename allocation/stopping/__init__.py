"""When it is safe to stop. docs/stopping.md has the proof."""
