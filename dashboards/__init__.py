"""Files for other programs: the live page, and those of Grafana and Prometheus."""
