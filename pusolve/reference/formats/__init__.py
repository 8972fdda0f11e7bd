"""Problems and test vectors as files for other languages."""
