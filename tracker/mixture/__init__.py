"""Carrying the Gaussian mixture of the nuclei from one frame to the next."""
