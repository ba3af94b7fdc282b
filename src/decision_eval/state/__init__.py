"""What the model sees: targets, fields, the token budget and evidence selection."""
