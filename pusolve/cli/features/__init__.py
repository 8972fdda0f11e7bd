"""From the columns of a table to the numbers that a problem takes."""
