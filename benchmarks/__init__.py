"""Real PyTorch failures, the models that they are buried in, and the measurements made on them."""
