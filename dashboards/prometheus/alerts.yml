groups:
  - name: livelineage
    rules:
      - alert: LivelineageServerDown
        expr: up{job="livelineage"} == 0
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: The tracking server does not answer.
          action: Read its log and start it again. Its runs then resume by themselves.

      - alert: LivelineageNoFrames
        expr: |
          time() - livelineage_last_frame_timestamp_seconds
            > clamp_min(3 * livelineage_frame_interval_seconds, 120)
          and livelineage_run_open == 1
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.run }} has had no frame for three intervals."
          action: Check the microscope and the network. If the acquisition died, run it again.

      # A paused run is open for a moment each time that its sender tries again.
      - alert: LivelineageRunStopped
        expr: |
          avg_over_time(livelineage_run_paused[2m]) > 0.5
          or max_over_time(livelineage_run_failed[1m]) > 0
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.run }} is paused or has failed."
          action: The server's log names the cause. A paused run goes on once that is removed.

      - alert: LivelineageFallingBehind
        expr: |
          min_over_time(livelineage_frames_waiting[5m]) > 3
          and delta(livelineage_frames_waiting[5m]) >= 0
          and livelineage_run_open == 1
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.run }} gets frames faster than they are tracked."
          action: Triggers come late. Stop other work on the server, or lengthen the interval.

      - alert: LivelineageFramesLost
        expr: increase(livelineage_frames_lost_total[15m]) > 0
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.run }} has lost frames."
          action: Free space at the microscope now, and track the saved images afterwards.

      # Deaths for each nucleus and frame, against the two hours before.
      - record: run:livelineage_deaths:ratio15m
        expr: |
          increase(livelineage_deaths_total[15m])
            / (increase(livelineage_final_nuclei_total[15m]) > 0)
      - alert: LivelineageDeathSpike
        expr: |
          run:livelineage_deaths:ratio15m > 0.02
          and increase(livelineage_deaths_total[15m]) >= 5
          unless run:livelineage_deaths:ratio15m
            < 3 * avg_over_time(run:livelineage_deaths:ratio15m[2h] offset 15m)
        labels: {severity: warning}
        annotations:
          summary: "Unusually many tracks of {{ $labels.run }} are ending."
          action: Look at the live page. Check the focus and the medium, and lower the light.

      - alert: LivelineageFadingSignal
        expr: |
          avg_over_time(livelineage_signal_to_noise_ratio[15m])
            < 0.5 * quantile_over_time(0.9, livelineage_signal_to_noise_ratio[24h])
          and livelineage_run_open == 1
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "The signal of {{ $labels.run }} has halved."
          action: Check the focus, the immersion and the laser. If it is bleaching, image less often.

      - alert: LivelineageDiskFilling
        expr: |
          livelineage_disk_free_bytes < 2e9
          or predict_linear(livelineage_disk_free_bytes[1h], 12 * 3600) < 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: The disk that holds the runs has under 2 GB left, or will be full in 12 hours.
          action: Move finished runs elsewhere. On a full disk, runs pause until there is space.
