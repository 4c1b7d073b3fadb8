"""From a model to a plan: of valid inputs, or of weights that load."""
