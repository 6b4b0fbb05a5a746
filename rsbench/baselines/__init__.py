"""The baseline networks, their trainer and their predictor."""
