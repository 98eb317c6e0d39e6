# Cases for `promtool test rules`.
rule_files: [../../deploy/monitoring/rules.yaml]
tests:
  - name: two watchers of one scope count once, and another scope adds
    interval: 1m
    input_series:
      - {series: 'temper_machines{instance="a", scope="one", phase="Failed"}', values: 2+0x20}
      - {series: 'temper_machines{instance="b", scope="one", phase="Failed"}', values: 2+0x20}
      - {series: 'temper_machines{instance="c", scope="two", phase="Failed"}', values: 1+0x20}
      - {series: 'temper_machines{instance="c", scope="two", phase="Running"}', values: 9+0x20}
    promql_expr_test:
      - expr: phase:temper_machines:sum{phase="Failed"}
        eval_time: 10m
        exp_samples: [{labels: 'phase:temper_machines:sum{phase="Failed"}', value: 3}]

  - name: what needs a person alerts once and by name, until it no longer does
    interval: 1m
    input_series:
      - series: temper_needs_a_person_seconds{instance="a", namespace="metal", object="host/h", zone="z", set="s", reason="LoginRefused"}
        values: 0+60x20 stale
      - series: temper_needs_a_person_seconds{instance="b", namespace="metal", object="host/h", zone="z", set="s", reason="LoginRefused"}
        values: 0+60x20 stale
      - {series: 'temper_longest_wait_seconds{reason="RolloutFailed", routine="false"}', values: 0+60x30}
    alert_rule_test:
      - {alertname: TemperNeedsAPerson, eval_time: 14m}
      - alertname: TemperNeedsAPerson
        eval_time: 16m
        exp_alerts:
          - exp_labels: {namespace: metal, object: host/h, zone: z, set: s, reason: LoginRefused, severity: warning}
            exp_annotations:
              summary: "host/h in metal has needed a person for over 15 minutes: LoginRefused."
              description: "`temper why host/h -n metal` says what would help."
      - {alertname: TemperNeedsAPerson, eval_time: 22m}

  - name: a change of leader is no alert, and no watcher is one
    interval: 1m
    input_series:
      - {series: 'temper_watcher_lag_seconds{instance="a"}', values: 0+0x4 stale}
      - {series: 'temper_watcher_lag_seconds{instance="b"}', values: _x7 0+0x4 stale}
    promql_expr_test:
      - {expr: 'ALERTS{alertstate="firing"}', eval_time: 11m}
      - expr: count by (alertname) (ALERTS{alertstate="firing"})
        eval_time: 20m
        exp_samples: [{labels: '{alertname="TemperWatcherAbsent"}', value: 1}]

  - name: silent BMCs alert, and those that only lack a feature do not
    interval: 1m
    input_series:
      - {series: 'temper_bmc_requests_total{instance="a", outcome="ok"}', values: 0+1x30}
      - {series: 'temper_bmc_requests_total{instance="a", outcome="no_answer"}', values: 0+5x30}
      - {series: 'temper_bmc_requests_total{instance="b", outcome="no_answer"}', values: 0+1x30}
      - {series: 'temper_bmc_requests_total{instance="b", outcome="client_error"}', values: 0+5x30}
    promql_expr_test:
      - expr: count by (instance) (ALERTS{alertname="TemperBMCRequestsFail", alertstate="firing"})
        eval_time: 30m
        exp_samples: [{labels: '{instance="a"}', value: 1}]
