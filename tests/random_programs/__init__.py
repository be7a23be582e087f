"""Random programs, run on both tiers and compared with a plain evaluation.

From the tests folder: `python -m random_programs --seconds 600 --first-seed 1000`.
"""
