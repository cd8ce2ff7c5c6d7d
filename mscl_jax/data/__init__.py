"""Examples, their splits, tokenizers and packed batches."""
