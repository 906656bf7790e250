# One gateway on SQLite, behind Caddy for HTTPS. docs/operate/deploy.md has the steps.
name: refund-gateway

services:
  gateway:
    build: ..
    restart: unless-stopped
    # The gateway stops within twice a processor's `timeout` and 15 seconds: 75 by default.
    stop_grace_period: 80s
    env_file: secrets.env
    volumes:
      - data:/data
    read_only: true
    # `refund-gateway reload` finds the gateway here.
    # It is memory. An upgrade of a large ledger needs a TMPDIR on disk.
    tmpfs: [/tmp]
    cap_drop: [ALL]
    security_opt: ["no-new-privileges:true"]

  caddy:
    image: caddy:2
    restart: unless-stopped
    # The gateway answers for a processor's `timeout` and 5 seconds after a stop: 35 by default.
    stop_grace_period: 40s
    environment:
      DOMAIN: ${DOMAIN:?set DOMAIN in .env, as in refunds.example.com}
      UPSTREAMS: gateway:8400
    ports: ["80:80", "443:443"]
    volumes:
      - ./Caddyfile:/etc/caddy/Caddyfile:ro
      - certificates:/data

volumes:
  data:
  certificates:
