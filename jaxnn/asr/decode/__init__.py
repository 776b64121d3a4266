"""Recognition: which words were said."""
