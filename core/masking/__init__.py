"""Keep passwords, keys and tokens out of everything that is stored."""
