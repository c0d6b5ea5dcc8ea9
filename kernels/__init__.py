"""The norm operations: CUDA sources, launch plans, float64 references and the two devices."""
