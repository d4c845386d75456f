"""SALT's terms of the window's score, which need an organism's priors."""
