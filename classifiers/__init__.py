"""What is learned. Everything here takes arrays of features and returns scores."""
