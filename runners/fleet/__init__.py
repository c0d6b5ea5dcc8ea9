"""The worker, which takes jobs from a server and runs them."""
