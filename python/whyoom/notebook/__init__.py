"""whyoom in IPython and Jupyter."""
