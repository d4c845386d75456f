"""Spreads an archive's positions, or the segmentation of its frames, over a Dask cluster."""
