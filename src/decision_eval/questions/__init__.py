"""Questions and evaluators as data, and the configuration file that holds them."""
