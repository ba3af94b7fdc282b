"""Files -> spans -> sessions, turns and tool calls. Loose JSON stops here."""
