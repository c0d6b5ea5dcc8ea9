"""One file per command. Each wires the other folders together."""
