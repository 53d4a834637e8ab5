"""Plumbing that knows nothing of learning: files and buckets, the cache, text, and error rates."""
