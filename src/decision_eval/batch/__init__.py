"""Saved sessions judged on many machines, by a Step Functions Distributed Map."""
