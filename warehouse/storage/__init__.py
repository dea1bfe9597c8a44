"""The warehouse file, how it is read and replaced, and the cache beside it."""
