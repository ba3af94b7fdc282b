"""What is escalated to LLM judges, and the worker that does it."""
