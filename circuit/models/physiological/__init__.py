"""The physiological circuit. docs/physiology.md gives its sources and its reasons."""
