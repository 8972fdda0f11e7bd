"""The native methods, one to a file, and the pieces that they share. See ``protocol.Method``."""
