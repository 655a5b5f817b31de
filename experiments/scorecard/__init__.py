"""The scorecard's rows and their experiments. docs/scorecard.md gives the methods."""
