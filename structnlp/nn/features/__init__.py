"""Sparse features: from templates to the scores of parts, with sparse gradients. They run on the CPU."""
