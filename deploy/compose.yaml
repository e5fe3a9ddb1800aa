# docker compose -f deploy/compose.yaml --profile demo up --build
#
# Then open http://localhost:3000. docs/deploy.md has the rest.

services:
  convserve:
    build: {context: .., target: cpu}
    image: convserve:cpu
    pull_policy: build
    ports: ["127.0.0.1:50051:50051", "127.0.0.1:8000:8000", "127.0.0.1:9464:9464"]
    environment:
      CONVSERVE_HTTP_LISTEN: 0.0.0.0:8000
      CONVSERVE_MODELS: /models
      CONVSERVE_MODEL_POLL: 5s
    volumes:
      - ${MODELS:-../models}:/models:ro
    read_only: true
    cap_drop: [ALL]
    restart: unless-stopped
    # Longer than --drain-timeout.
    stop_grace_period: 35s

  prometheus:
    image: prom/prometheus:v3.13.5
    ports: ["127.0.0.1:9090:9090"]
    volumes:
      - ./prometheus:/etc/prometheus:ro
      - prometheus:/prometheus
    restart: unless-stopped

  grafana:
    image: grafana/grafana:12.4.5
    ports: ["127.0.0.1:3000:3000"]
    environment:
      GF_AUTH_ANONYMOUS_ENABLED: "true"
      GF_AUTH_ANONYMOUS_ORG_ROLE: Viewer
      GF_SECURITY_ADMIN_PASSWORD: ${GRAFANA_ADMIN_PASSWORD:-}
      GF_DASHBOARDS_DEFAULT_HOME_DASHBOARD_PATH: /etc/grafana/dashboards/convserve.json
      GF_ANALYTICS_REPORTING_ENABLED: "false"
    # Given no password, Grafana would make an admin whose password is "admin".
    entrypoint:
      - sh
      - -c
      - >-
        [ -n "$$GF_SECURITY_ADMIN_PASSWORD" ] ||
        export GF_SECURITY_DISABLE_INITIAL_ADMIN_CREATION=true GF_AUTH_DISABLE_LOGIN_FORM=true;
        exec /run.sh
    volumes:
      - ./grafana/provisioning/datasources:/etc/grafana/provisioning/datasources:ro
      - ./grafana/provisioning/dashboards:/etc/grafana/provisioning/dashboards:ro
      - ./grafana/dashboards:/etc/grafana/dashboards:ro
    depends_on: [prometheus]
    restart: unless-stopped

  demo-load:
    profiles: [demo]
    build: {context: .., target: cpu}
    entrypoint: [bash, /demo-load]
    environment:
      CONVSERVE_SERVER: convserve:50051
    volumes:
      - ./demo-load:/demo-load:ro
    depends_on:
      convserve: {condition: service_healthy}
    init: true
    restart: on-failure

volumes:
  prometheus:
