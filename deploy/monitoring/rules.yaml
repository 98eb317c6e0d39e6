# Prometheus rules for Temper. docs/monitoring.md says how to load them.
groups:
  - name: temper-fleet
    rules:
      # Watchers of one scope count the same objects. Those of different scopes add up.
      - record: phase:temper_machines:sum
        expr: sum by (phase) (max by (scope, phase) (temper_machines))
      - record: state:temper_hosts:sum
        expr: sum by (state) (max by (scope, state) (temper_hosts))
      - record: reason:temper_waiting:sum
        expr: sum by (reason, routine) (max by (scope, reason, routine) (temper_waiting))

      - alert: TemperNeedsAPerson
        expr: max by (namespace, object, zone, set, reason) (temper_needs_a_person_seconds) > 15 * 60
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.object }} in {{ $labels.namespace }} has needed a person for over 15 minutes: {{ $labels.reason }}."
          description: "`temper why {{ $labels.object }} -n {{ $labels.namespace }}` says what would help."
      - alert: TemperWaitIsLong
        expr: |
          max by (reason) (temper_longest_wait_seconds{
            routine="true", reason!~"RollingOut|RolloutPaused|AwaitingMachines|AwaitingBudget"
          }) > 2 * 3600
        labels: {severity: warning}
        annotations:
          summary: "A routine wait, {{ $labels.reason }}, has lasted over 2 hours."
          description: "`temper status -A` names it, and `temper why NAME` says what it waits for."
      - alert: TemperNoWorker
        expr: reason:temper_waiting:sum{reason="NoWorker"} > 0
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: Work waits in a queue that no worker serves.
          description: "`temper doctor` names the queue. Start temper-worker for that site."

  - name: temper-processes
    rules:
      - alert: TemperWatcherAbsent
        expr: absent(temper_watcher_lag_seconds)
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: No watcher is at work, so changes start nothing and status stands still.
          description: Check that temper-watcher runs, holds its Lease, and is scraped.
      - alert: TemperWatcherBlind
        expr: temper_watcher_stale_watches > 0
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "The watcher {{ $labels.instance }} cannot watch Kubernetes."
          description: Its log names the kind and the error. Check the API server, and the watcher's permissions.
      - alert: TemperWatcherLags
        expr: temper_watcher_lag_seconds > 60
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "The watcher {{ $labels.instance }} is over a minute behind with {{ $labels.work }}."
          description: Check its CPU, and how fast the API server and Temporal answer.
      - alert: TemperTemporalUnreachable
        expr: temper_temporal_reachable == 0
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "The worker {{ $labels.instance }} cannot reach Temporal."
          description: Its log has the cause. Check Temporal, and whether the worker's credentials have expired.
      - alert: TemperQueueBacksUp
        expr: max by (queue) (temper_queue_wait_seconds) > 120
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "Tasks lie for over 2 minutes in the queue {{ $labels.queue }}."
          description: Its workers are full. Add a replica.
      - alert: TemperBMCRequestsFail
        # Temper probes for what a BMC can do, so a 4xx is often an answer and no fault.
        expr: |
          sum by (instance) (rate(temper_bmc_requests_total{outcome=~"no_answer|server_error"}[10m]))
            / sum by (instance) (rate(temper_bmc_requests_total[10m])) > 0.5
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "Most requests from the worker {{ $labels.instance }} to BMCs fail."
          description: "`temper status -A` names the Hosts. If it is many, check the site's management network."
      - alert: TemperImageFetchesFail
        expr: increase(temper_image_fetches_total{outcome="failed"}[1h]) >= 3
        labels: {severity: warning}
        annotations:
          summary: "The gateway {{ $labels.instance }} keeps failing to fetch an image."
          description: "`temper status -A` names the class, and says whether its origin or the cache is at fault."
