"""The statement of a problem: its box, marginals and joint law. Nothing here is fitted."""
