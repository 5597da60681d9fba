"""`whyoom attach`: gets the probe into a job that is already running, and out again."""
