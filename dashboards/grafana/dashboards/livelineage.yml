apiVersion: 1
providers:
  - name: livelineage
    type: file
    options:
      path: /etc/grafana/provisioning/dashboards/livelineage.json
