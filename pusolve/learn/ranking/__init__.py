"""The parts of ``PURanker``: its bases, their fits, and the scores and chances that they give."""
