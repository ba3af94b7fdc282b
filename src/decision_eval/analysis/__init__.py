"""Labels, calibration, the gate, drift and the report. The Lambda never imports this."""
