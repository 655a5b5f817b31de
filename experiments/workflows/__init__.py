"""What a user asks for: compare, sweep, score, fit, calibrate and replay."""
