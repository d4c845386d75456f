# For `promtool test rules`. In each test, run "bad" must raise the alert and run "good" must not.
rule_files: [../../dashboards/prometheus/alerts.yml]
tests:
  - interval: 1m
    input_series:
      - {series: 'up{job="livelineage", run="bad"}', values: 1x9 0x10}
      - {series: 'up{job="livelineage", run="good"}', values: 1x13 0 1x5}
    promql_expr_test:
      - &firing
        expr: count by (alertname, run) (ALERTS{alertstate="firing"})
        eval_time: 14m
        exp_samples: [{labels: '{alertname="LivelineageServerDown", run="bad"}', value: 1}]

  - interval: 1m
    input_series:
      - {series: 'livelineage_last_frame_timestamp_seconds{run="bad"}', values: 0+60x5 300x20}
      - {series: 'livelineage_frame_interval_seconds{run="bad"}', values: 60x25}
      - {series: 'livelineage_run_open{run="bad"}', values: 1x25}
      - {series: 'livelineage_last_frame_timestamp_seconds{run="good"}', values: 300x25}
      - {series: 'livelineage_frame_interval_seconds{run="good"}', values: 600x25}
      - {series: 'livelineage_run_open{run="good"}', values: 1x25}
      - {series: 'livelineage_last_frame_timestamp_seconds{run="ended"}', values: 0x25}
      - {series: 'livelineage_frame_interval_seconds{run="ended"}', values: 60x25}
      - {series: 'livelineage_run_open{run="ended"}', values: 0x25}
    promql_expr_test:
      - <<: *firing
        exp_samples: [{labels: '{alertname="LivelineageNoFrames", run="bad"}', value: 1}]

  - interval: 1m
    input_series:
      - {series: 'livelineage_run_paused{run="bad"}', values: 0x9 1x10}
      - {series: 'livelineage_run_failed{run="bad"}', values: 0x20}
      - {series: 'livelineage_run_paused{run="good"}', values: 0x13 1 0x5}
      - {series: 'livelineage_run_failed{run="good"}', values: 0x20}
    promql_expr_test:
      - <<: *firing
        exp_samples: [{labels: '{alertname="LivelineageRunStopped", run="bad"}', value: 1}]

  - interval: 20s
    input_series:
      - {series: 'livelineage_run_paused{run="bad"}', values: 0x29 1 1 1 0 1 1 1 0 1 1 1 0 1 1}
      - {series: 'livelineage_run_failed{run="bad"}', values: 0x45}
    promql_expr_test:
      - <<: *firing
        exp_samples: [{labels: '{alertname="LivelineageRunStopped", run="bad"}', value: 1}]

  - interval: 1m
    input_series:
      - {series: 'livelineage_frames_waiting{run="bad"}', values: 4+2x20}
      - {series: 'livelineage_run_open{run="bad"}', values: 1x20}
      - {series: 'livelineage_frames_waiting{run="good"}', values: 100-4x20}
      - {series: 'livelineage_run_open{run="good"}', values: 1x20}
    promql_expr_test:
      - <<: *firing
        exp_samples: [{labels: '{alertname="LivelineageFallingBehind", run="bad"}', value: 1}]

  - interval: 1m
    input_series:
      - {series: 'livelineage_frames_lost_total{run="bad"}', values: 0x10 1x10}
      - {series: 'livelineage_frames_lost_total{run="good"}', values: 0x20}
    promql_expr_test:
      - <<: *firing
        exp_samples: [{labels: '{alertname="LivelineageFramesLost", run="bad"}', value: 1}]

  - interval: 1m
    input_series:
      - {series: 'livelineage_deaths_total{run="bad"}', values: 0+1x120 140+20x15}
      - {series: 'livelineage_final_nuclei_total{run="bad"}', values: 0+200x140}
      - {series: 'livelineage_deaths_total{run="good"}', values: 0+8x140}
      - {series: 'livelineage_final_nuclei_total{run="good"}', values: 0+200x140}
    promql_expr_test:
      - <<: *firing
        eval_time: 130m
        exp_samples: [{labels: '{alertname="LivelineageDeathSpike", run="bad"}', value: 1}]

  - interval: 1m
    input_series:
      - {series: 'livelineage_signal_to_noise_ratio{run="bad"}', values: 40-0.25x140}
      - {series: 'livelineage_run_open{run="bad"}', values: 1x140}
      - {series: 'livelineage_signal_to_noise_ratio{run="good"}', values: 40x120 0 0 35x20}
      - {series: 'livelineage_run_open{run="good"}', values: 1x140}
    promql_expr_test:
      - <<: *firing
        eval_time: 130m
        exp_samples: [{labels: '{alertname="LivelineageFadingSignal", run="bad"}', value: 1}]

  - interval: 1m
    input_series:
      - {series: 'livelineage_disk_free_bytes{run="bad"}', values: 500000000000-1000000000x20}
      - {series: 'livelineage_disk_free_bytes{run="good"}', values: 500000000000-1000000x20}
    promql_expr_test:
      - <<: *firing
        exp_samples: [{labels: '{alertname="LivelineageDiskFilling", run="bad"}', value: 1}]
