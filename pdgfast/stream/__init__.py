"""Scoring files of records in bounded memory, to one file or to a folder of parts."""

from pdgfast.stream.files import score_files
from pdgfast.stream.job import Options, Summary

__all__ = ["Options", "Summary", "score_files"]
