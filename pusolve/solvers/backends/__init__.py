"""What ``CvxpySolver`` and ``OSQPSolver`` are built from."""
