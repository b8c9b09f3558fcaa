"""Whether the audit's verdicts are right where the truth is known.

`wrong_verdicts` counts errors over many planted truths, and `known_cases` tries one table of each
kind that is easy to misjudge. AUDITOR_DATA names the folder of public data sets.
"""
