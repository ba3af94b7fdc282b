"""Everything that knows AgentCore: its event and result, its LLM judges, and its telemetry in CloudWatch."""
