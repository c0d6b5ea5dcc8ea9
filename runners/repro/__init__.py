"""From a failing case to the smallest one that fails the same way, and a script that shows it."""
