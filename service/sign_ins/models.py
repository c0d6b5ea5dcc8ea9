"""The tables of sign-ins."""
