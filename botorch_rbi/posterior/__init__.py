"""What a Gaussian posterior says about the event: margins, sample paths and conditioning."""
