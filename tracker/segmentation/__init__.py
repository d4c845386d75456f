"""From an image to the candidate nuclei of one frame."""
