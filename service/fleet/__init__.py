"""The record of jobs and workers."""
