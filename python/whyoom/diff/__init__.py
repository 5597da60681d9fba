"""`whyoom diff`: what changed between two runs. src/diff matches their lines and modules."""
