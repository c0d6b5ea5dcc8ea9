"""Runs CUDA source on the CPU, with poisoned memory and fenced buffers."""
