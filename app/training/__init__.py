"""Training the shipped models on simulated movies: `python -m livelineage.training`."""
