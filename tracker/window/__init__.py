"""The lag window: one score over candidate nuclei, links and divisions."""
