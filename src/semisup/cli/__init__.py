"""Arguments in, estimator calls, files out."""
