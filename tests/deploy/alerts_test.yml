# For `promtool test rules`. Series have one sample a minute.

rule_files: [../../deploy/prometheus/alerts.yml]

tests:
  - name: a restart, callers' mistakes, a burst of overload and one internal error raise nothing
    interval: 1m
    input_series:
      - {series: 'up{job="convserve", instance="a"}', values: 1x9 0 0 1x50}
      - {series: 'convserve_ready{instance="a"}', values: 1x9 stale _ 0 1x50}
      - {series: 'convserve_cpu_fallback{instance="a"}', values: 0x60}
      - {series: 'convserve_device_busy_seconds_total{instance="a"}', values: 0+48x9 _ _ 0+48x50}
      - {series: 'convserve_requests_total{instance="a", code="OK"}', values: 0+10x60}
      - {series: 'convserve_requests_total{instance="a", code="INVALID_ARGUMENT"}', values: 0+5x60}
      - {series: 'convserve_requests_total{instance="a", code="INTERNAL"}', values: 0x40 1x20}
      - series: 'convserve_requests_total{instance="a", code="RESOURCE_EXHAUSTED"}'
        values: 0x20 100 200 300x40
    promql_expr_test:
      - {expr: 'count_over_time(ALERTS{alertstate="firing"}[1h])', eval_time: 60m, exp_samples: []}

  - name: the only replica goes away
    interval: 1m
    input_series:
      - {series: 'up{job="convserve", instance="a"}', values: 1 1 0x20}
      - {series: 'convserve_ready{instance="a"}', values: 1 1 stale}
    alert_rule_test:
      - {alertname: ConvserveUnavailable, eval_time: 6m, exp_alerts: []}
      - alertname: ConvserveUnavailable
        eval_time: 7m
        exp_alerts:
          - exp_labels: {severity: page}
            exp_annotations: {summary: No replica is taking work.}

  - name: losing some replicas is a warning and no page
    interval: 1m
    input_series:
      - {series: 'up{job="convserve", instance="well"}', values: 1x20}
      - {series: 'up{job="convserve", instance="stuck"}', values: 1x20}
      - {series: 'up{job="convserve", instance="gone"}', values: 0x20}
      - {series: 'convserve_ready{instance="well"}', values: 1x20}
      - {series: 'convserve_ready{instance="stuck"}', values: 0x20}
    alert_rule_test:
      - {alertname: ConvserveUnavailable, eval_time: 20m, exp_alerts: []}
      - {alertname: ConvserveReplicaDown, eval_time: 9m, exp_alerts: []}
      - alertname: ConvserveReplicaDown
        eval_time: 10m
        exp_alerts:
          - exp_labels: {severity: warning, job: convserve, instance: stuck}
            exp_annotations: {summary: stuck is unreachable or not taking work.}
          - exp_labels: {severity: warning, job: convserve, instance: gone}
            exp_annotations: {summary: gone is unreachable or not taking work.}

  - name: internal errors above and below one in a hundred
    interval: 1m
    input_series:
      - {series: 'convserve_requests_total{instance="a", code="OK"}', values: 0+980x20}
      - {series: 'convserve_requests_total{instance="a", code="INTERNAL"}', values: 0+20x20}
      - {series: 'convserve_requests_total{instance="b", code="OK"}', values: 0+995x20}
      - {series: 'convserve_requests_total{instance="b", code="INTERNAL"}', values: 0+5x20}
    alert_rule_test:
      - alertname: ConvserveInternalErrors
        eval_time: 15m
        exp_alerts:
          - exp_labels: {severity: page, instance: a}
            exp_annotations: {summary: a fails over 1% of calls. Its log has the cause.}

  - name: refused and late calls add up
    interval: 1m
    input_series:
      - {series: 'convserve_requests_total{code="OK"}', values: 0+94x20}
      - {series: 'convserve_requests_total{code="RESOURCE_EXHAUSTED"}', values: 0+3x20}
      - {series: 'convserve_requests_total{code="DEADLINE_EXCEEDED"}', values: 0+3x20}
    alert_rule_test:
      - alertname: ConvserveOverloaded
        eval_time: 15m
        exp_alerts:
          - exp_labels: {severity: warning}
            exp_annotations:
              summary: Over 5% of calls are refused or late. Add replicas or raise --memory-limit.

  - name: a saturated replica, a restarting one, and one without its GPU
    interval: 1m
    input_series:
      - {series: 'convserve_device_busy_seconds_total{instance="a"}', values: 0+57x40}
      - series: 'convserve_device_busy_seconds_total{instance="b"}'
        values: 1+1x4 1+1x4 1+1x4 1+1x25
      - {series: 'convserve_cpu_fallback{instance="c"}', values: 1x40}
    alert_rule_test:
      - alertname: ConvserveSaturated
        eval_time: 40m
        exp_alerts:
          - exp_labels: {severity: warning, instance: a}
            exp_annotations: {summary: a is busy over 90% of the time.}
      - {alertname: ConvserveRestarting, eval_time: 14m, exp_alerts: []}
      - alertname: ConvserveRestarting
        eval_time: 15m
        exp_alerts:
          - exp_labels: {severity: warning, instance: b}
            exp_annotations: {summary: b has restarted three times in 30 minutes.}
      - alertname: ConvserveCpuFallback
        eval_time: 5m
        exp_alerts:
          - exp_labels: {severity: warning, instance: c}
            exp_annotations: {summary: "c found no GPU. If that is right, give it --device cpu."}

  - name: a refused release, a model that takes other inputs than before, and one that breaks at times
    interval: 1m
    input_series:
      - {series: 'convserve_model_refusals{instance="a", model="refused"}', values: 1x20}
      - {series: 'convserve_model_refusals{instance="a", model="good"}', values: 0x20}
      - {series: 'convserve_model_requests_total{model="good", code="OK"}', values: 0+60x20}
      - {series: 'convserve_model_requests_total{model="good", code="INVALID_ARGUMENT"}', values: 0+20x20}
      - {series: 'convserve_model_requests_total{model="changed", code="INVALID_ARGUMENT"}', values: 0+60x20}
      - {series: 'convserve_model_requests_total{model="flaky", code="OK"}', values: 0+60x20}
      - {series: 'convserve_model_requests_total{model="flaky", code="INTERNAL"}', values: 0+2x20}
    alert_rule_test:
      - alertname: ConvserveModelRefused
        eval_time: 3m
        exp_alerts:
          - exp_labels: {severity: warning, model: refused}
            exp_annotations:
              summary: A version or the config of refused is refused. See convserve models.
      - alertname: ConvserveModelFailing
        eval_time: 10m
        exp_alerts:
          - exp_labels: {severity: page, model: changed}
            exp_annotations: {summary: Calls to changed fail. The log has the cause.}
          - exp_labels: {severity: page, model: flaky}
            exp_annotations: {summary: Calls to flaky fail. The log has the cause.}
