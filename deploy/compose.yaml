# One gateway with PostgreSQL, Prometheus and Grafana, on a Linux host. docs/deployment.md has the set-up.
name: ordergate

x-service: &service
  restart: unless-stopped
  security_opt: ["no-new-privileges:true"]
  logging:
    driver: local # It rotates.

services:
  gateway:
    <<: *service
    build: ..
    image: ordergate
    pull_policy: never # It is on no registry, so an image of that name would be a stranger's.
    init: true
    read_only: true
    cap_drop: [ALL]
    stop_grace_period: 60s
    env_file: [local/gateway.env]
    environment:
      ORDERGATE_DB: postgresql://ordergate:${POSTGRES_PASSWORD:?put it in .env}@postgres/${DATABASE:-ordergate}
    ports: ["127.0.0.1:8470:8470"]
    tmpfs: [/tmp]
    volumes:
      # The folder, since a mounted file would not follow an editor that replaces it.
      - ./local/config:/etc/ordergate:ro
      - gateway:/var/lib/ordergate
    depends_on:
      postgres: { condition: service_healthy }

  postgres:
    <<: *service
    image: postgres:17
    stop_grace_period: 60s
    shm_size: 256m
    environment:
      POSTGRES_USER: ordergate
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:?put it in .env}
    volumes: ["postgres:/var/lib/postgresql/data"]
    healthcheck:
      # Over TCP, since the first start runs a temporary server on the socket alone.
      test: [CMD, pg_isready, --host, 127.0.0.1, --username, ordergate]
      interval: 5s
      start_period: 1m

  # The files in dashboards/ name 127.0.0.1, so these two use the host's network, and listen on its loopback.
  prometheus:
    <<: *service
    image: prom/prometheus:v3.5.0
    network_mode: host
    cap_drop: [ALL]
    command:
      - --config.file=/etc/prometheus/prometheus.yml
      - --storage.tsdb.path=/prometheus
      - --web.listen-address=127.0.0.1:9090
    secrets:
      - { source: prometheus_token, target: /etc/prometheus/ordergate.token }
    volumes:
      - ../dashboards/prometheus/prometheus.yml:/etc/prometheus/prometheus.yml:ro
      - ../dashboards/prometheus/alerts.yml:/etc/prometheus/alerts.yml:ro
      - prometheus:/prometheus

  grafana:
    <<: *service
    image: grafana/grafana:12.1.0
    network_mode: host
    cap_drop: [ALL]
    environment:
      GF_SERVER_HTTP_ADDR: 127.0.0.1
      GF_SECURITY_ADMIN_PASSWORD: ${GRAFANA_PASSWORD:?put it in .env}
    volumes:
      - ../dashboards/grafana/provisioning:/etc/grafana/provisioning:ro
      - ../dashboards/grafana:/var/lib/grafana/dashboards/ordergate:ro
      - grafana:/var/lib/grafana

secrets:
  prometheus_token: { file: local/prometheus.token }

volumes:
  gateway:
  postgres:
  prometheus:
  grafana:
