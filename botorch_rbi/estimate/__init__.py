"""What a model says about a problem, with one file for each question."""
