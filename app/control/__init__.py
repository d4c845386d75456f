"""The microscope's side of the loop: hooks, plans, and obeying triggers safely."""
