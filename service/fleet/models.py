"""The tables of the fleet."""
