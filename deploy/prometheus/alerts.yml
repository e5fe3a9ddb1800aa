# "page" means that callers are failing and a person must act. A restart, a short burst of overload
# and callers' own mistakes raise nothing, unless those are most of a model's calls.

groups:
  - name: convserve
    rules:
      - alert: ConvserveUnavailable
        expr: absent(convserve_ready == 1)
        for: 5m
        labels: {severity: page}
        annotations:
          summary: No replica is taking work.

      - alert: ConvserveInternalErrors
        expr: >-
          sum by (instance) (rate(convserve_requests_total{code="INTERNAL"}[5m]))
          / sum by (instance) (rate(convserve_requests_total[5m])) > 0.01
        for: 10m
        labels: {severity: page}
        annotations:
          summary: "{{ $labels.instance }} fails over 1% of calls. Its log has the cause."

      - alert: ConvserveModelFailing
        expr: >-
          sum by (model) (rate(convserve_model_requests_total{code=~"INTERNAL|UNAVAILABLE"}[5m]))
          / sum by (model) (rate(convserve_model_requests_total[5m])) > 0.01
          or sum by (model) (rate(convserve_model_requests_total{code!~"OK|CANCELLED"}[5m]))
          / sum by (model) (rate(convserve_model_requests_total[5m])) > 0.5
        for: 5m
        labels: {severity: page}
        annotations:
          summary: "Calls to {{ $labels.model }} fail. The log has the cause."

      - alert: ConvserveModelRefused
        expr: max by (model) (convserve_model_refusals) > 0
        for: 2m
        labels: {severity: warning}
        annotations:
          summary: "A version or the config of {{ $labels.model }} is refused. See convserve models."

      - alert: ConvserveReplicaDown
        expr: up{job="convserve"} unless on (instance) convserve_ready == 1
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} is unreachable or not taking work."

      - alert: ConvserveRestarting
        expr: resets(convserve_device_busy_seconds_total[30m]) >= 3
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} has restarted three times in 30 minutes."

      - alert: ConvserveOverloaded
        expr: >-
          sum(rate(convserve_requests_total{code=~"RESOURCE_EXHAUSTED|DEADLINE_EXCEEDED"}[5m]))
          / sum(rate(convserve_requests_total[5m])) > 0.05
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: Over 5% of calls are refused or late. Add replicas or raise --memory-limit.

      - alert: ConvserveSaturated
        expr: rate(convserve_device_busy_seconds_total[5m]) > 0.9
        for: 30m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} is busy over 90% of the time."

      - alert: ConvserveCpuFallback
        expr: convserve_cpu_fallback == 1
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} found no GPU. If that is right, give it --device cpu."
