"""The one path from samples to an answer, which decides what may be learned from them."""
