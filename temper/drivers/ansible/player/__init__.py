"""The program that runs one play, as `python -m player`.

A Job is given these files, and its image has no Temper. So they use only ansible-runner, and the standard library
of Python 3.9.
"""
