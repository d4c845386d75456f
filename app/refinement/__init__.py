"""Tracks a finished run again with more hindsight."""
