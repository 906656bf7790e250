# Three replicas on PostgreSQL, behind Caddy. docs/operate/deploy.md has the steps.
# On one host this survives the loss of a replica. To survive the host's, spread the replicas out
# and use a PostgreSQL with synchronous failover.
name: refund-gateway-replicated

x-replica: &replica
  build: ../..
  command: [serve, --host, 0.0.0.0, --config, /etc/refund-gateway/config.toml]
  restart: unless-stopped
  # The gateway stops within twice a processor's `timeout` and 15 seconds: 75 by default.
  stop_grace_period: 80s
  env_file: secrets.env
  environment:
    DATABASE_URL: postgresql://gateway:${POSTGRES_PASSWORD:?set it in .env}@postgres/gateway
  volumes:
    - ./config:/etc/refund-gateway:ro
  read_only: true
  # `refund-gateway reload` finds the gateway here.
  # It is memory. A restore of a large ledger needs a TMPDIR on disk.
  tmpfs: [/tmp]
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]
  depends_on:
    postgres:
      condition: service_healthy

services:
  gateway-1: *replica
  gateway-2: *replica
  gateway-3: *replica

  postgres:
    image: postgres:15
    restart: unless-stopped
    environment:
      POSTGRES_USER: gateway
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD}
    volumes:
      - ledger:/var/lib/postgresql/data
    healthcheck:
      test: [CMD, pg_isready, --host, 127.0.0.1, --username, gateway]
      interval: 5s

  caddy:
    image: caddy:2
    restart: unless-stopped
    # The gateway answers for a processor's `timeout` and 5 seconds after a stop: 35 by default.
    stop_grace_period: 40s
    environment:
      DOMAIN: ${DOMAIN:?set DOMAIN in .env, as in refunds.example.com}
      UPSTREAMS: gateway-1:8400 gateway-2:8400 gateway-3:8400
    ports: ["80:80", "443:443"]
    volumes:
      - ../Caddyfile:/etc/caddy/Caddyfile:ro
      - certificates:/data

volumes:
  ledger:
  certificates:
