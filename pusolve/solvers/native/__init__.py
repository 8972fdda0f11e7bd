"""The native methods, one a file. Each works on the normal form and yields candidate answers.

A method yields when it believes that it is done. The driver certifies the candidate, and resumes
the method only if the certificate fails.
"""
