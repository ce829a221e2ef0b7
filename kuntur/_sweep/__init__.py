"""A sweep after its submit: what became of each row, and how to make some of them again."""
