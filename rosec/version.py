"""The release, which generated code names too."""

__version__ = "0.2.0"
