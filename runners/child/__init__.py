"""What runs in the child process, beside the code under test. It needs NumPy alone."""
