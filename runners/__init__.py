"""Measuring: the matrix, inputs, checks, timing, adapters and process isolation."""
