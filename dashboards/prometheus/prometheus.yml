# Scrapes `livelineage serve --metrics-port 9871` on the same computer.
global:
  scrape_interval: 5s
  evaluation_interval: 15s

rule_files:
  - alerts.yml

alerting:
  alertmanagers:
    - static_configs:
        - targets: ["127.0.0.1:9093"]

scrape_configs:
  - job_name: livelineage
    static_configs:
      - targets: ["127.0.0.1:9871"]
