"""The command line: it parses and prints."""

from vestige.cli.entry import main as main
