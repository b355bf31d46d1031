# Temporal on PostgreSQL, its Web UI, mnme and a simulated site, for a trial. See docs/production.md.
# The API checks its callers, but every user of the host can reach this Temporal and its Web UI. Give it no real site.
name: mnme

x-mnme: &mnme
  build: .

x-probe: &probe
  interval: 10s
  timeout: 10s
  retries: 6
  start_period: 2m

services:
  postgres:
    image: postgres:16.10-alpine
    environment:
      POSTGRES_USER: temporal
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:-temporal}
    volumes:
      - postgres:/var/lib/postgresql/data
    healthcheck:
      <<: *probe
      # Over TCP, which the server that only initialises the database does not offer.
      test: [CMD, pg_isready, --host, 127.0.0.1, --username, temporal]

  # Apart from Temporal's database, so that restoring that one does not take the record back with it.
  record:
    image: postgres:16.10-alpine
    environment:
      POSTGRES_USER: mnme
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:-temporal}
    volumes:
      - record-database:/var/lib/postgresql/data
    healthcheck:
      <<: *probe
      test: [CMD, pg_isready, --host, 127.0.0.1, --username, mnme]

  # Makes Temporal's tables, or brings them up to date.
  temporal-schema:
    image: &admin-tools temporalio/admin-tools:1.31.0
    depends_on:
      postgres: { condition: service_healthy }
    environment:
      SQL_PASSWORD: ${POSTGRES_PASSWORD:-temporal}
    entrypoint: [sh, -ec]
    command:
      - |
        for pair in temporal:temporal temporal_visibility:visibility; do
          tool="temporal-sql-tool --plugin postgres12 --ep postgres -p 5432 -u temporal --db $${pair%:*}"
          $$tool create
          $$tool setup-schema -v 0.0
          $$tool update-schema -d /etc/temporal/schema/postgresql/v12/$${pair#*:}/versioned
        done

  temporal:
    image: temporalio/server:1.31.0
    depends_on:
      temporal-schema: { condition: service_completed_successfully }
    environment:
      DB: postgres12
      DB_PORT: 5432
      POSTGRES_SEEDS: postgres
      POSTGRES_USER: temporal
      POSTGRES_PWD: ${POSTGRES_PASSWORD:-temporal}
      BIND_ON_IP: 0.0.0.0
      DYNAMIC_CONFIG_FILE_PATH: /etc/temporal/dynamic.yaml
    configs:
      - { source: temporal, target: /etc/temporal/dynamic.yaml }
    ports:
      - 127.0.0.1:7233:7233
    healthcheck:
      <<: *probe
      test: [CMD, nc, -z, 127.0.0.1, '7233']

  temporal-namespace:
    image: *admin-tools
    depends_on:
      temporal: { condition: service_healthy }
    environment:
      TEMPORAL_ADDRESS: temporal:7233
    entrypoint: [sh, -ec]
    command:
      - |
        until temporal operator namespace describe --namespace default; do
          temporal operator namespace create --namespace default --retention 2160h || true
          sleep 2
        done

  temporal-ui:
    image: temporalio/ui:2.49.1
    depends_on:
      temporal: { condition: service_healthy }
    environment:
      TEMPORAL_ADDRESS: temporal:7233
      # It is served over plain HTTP, where a browser would drop the cookie that signals need.
      TEMPORAL_CSRF_COOKIE_INSECURE: 'true'
    ports:
      - 127.0.0.1:8233:8080
    healthcheck:
      <<: *probe
      test: [CMD, wget, -q, -O, /dev/null, 'http://127.0.0.1:8080/']

  prepare:
    <<: *mnme
    entrypoint: [node, deploy/compose/prepare.js, deploy/compose/state]
    volumes:
      - state:/app/deploy/compose/state

  sim:
    <<: *mnme
    command: [sim, --racks, '4']
    ports:
      # mnme's API. The simulator listens on loopback only, so the two share this container's network.
      - 127.0.0.1:7070:7070
    healthcheck:
      <<: *probe
      test: [CMD, node, -e, "net.connect(1079, '127.0.0.1', () => process.exit())"]

  mnme:
    <<: *mnme
    command: [serve, --site, deploy/compose/site.yaml, --temporal, 'temporal:7233', --listen, '0.0.0.0:7070']
    network_mode: service:sim
    depends_on:
      record: { condition: service_healthy }
      prepare: { condition: service_completed_successfully }
      sim: { condition: service_healthy, restart: true }
      temporal-namespace: { condition: service_completed_successfully }
    environment:
      RECORD_URL: postgres://mnme:${POSTGRES_PASSWORD:-temporal}@record/mnme
      # For "docker compose exec mnme mnme ...".
      MNME_CA: deploy/compose/state/ca.pem
      MNME_CERT: deploy/compose/state/admin.pem
      MNME_KEY: deploy/compose/state/admin.key
    volumes:
      - state:/app/deploy/compose/state:ro
    # A call to RMS that is on its way gets 40 s to come back.
    stop_grace_period: 45s
    healthcheck:
      <<: *probe
      test: [CMD, mnme, list, --limit, '1']

configs:
  # The server needs the file, although no setting differs from its default.
  temporal:
    content: '{}'

volumes:
  postgres:
  state:
  record-database:
