"""Tells other services about verdicts and alerts."""
