"""What a worker does with a case: test it, survey it, or rewrite it in ATen operators."""
