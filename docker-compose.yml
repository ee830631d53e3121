# Needs two secrets in a .env file beside it; docs/deploy.md has the command that makes them.
name: brakeline

x-brakeline: &brakeline
  build: .
  restart: unless-stopped
  init: true
  read_only: true
  tmpfs: [/tmp]
  cap_drop: [ALL]
  stop_grace_period: 30s
  # Every BRAKELINE_* setting in .env reaches all three services.
  env_file: [{ path: .env, required: false }]
  environment:
    BRAKELINE_DATABASE_URL: postgresql://brakeline:${POSTGRES_PASSWORD:?see docs/deploy.md}@postgres:5432/brakeline
    BRAKELINE_REDIS_URL: redis://redis:6379/0
    BRAKELINE_SECRET_KEY: ${BRAKELINE_SECRET_KEY:?see docs/deploy.md}
  depends_on:
    postgres: { condition: service_healthy }
    redis: { condition: service_healthy }

x-probe: &probe
  interval: 15s
  timeout: 10s
  retries: 4
  start_period: 60s

services:
  web:
    <<: *brakeline
    command: [brakeline, serve, --host, 0.0.0.0, --port, "8000"]
    ports: ["127.0.0.1:8000:8000"]
    healthcheck:
      <<: *probe
      test: [CMD, brakeline, probe, web]

  worker:
    <<: *brakeline
    command: [brakeline, worker]
    healthcheck:
      <<: *probe
      test: [CMD, brakeline, probe, worker]

  beat:
    <<: *brakeline
    command: [brakeline, beat]
    healthcheck:
      <<: *probe
      test: [CMD, brakeline, probe, beat]

  postgres:
    image: postgres:17
    restart: unless-stopped
    environment:
      POSTGRES_USER: brakeline
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:?see docs/deploy.md}
    volumes: [postgres:/var/lib/postgresql/data]
    healthcheck:
      <<: *probe
      interval: 5s
      test: [CMD, pg_isready, --host, 127.0.0.1, --username, brakeline]

  # Holds nothing that cannot be rebuilt, so it keeps nothing on disk.
  redis:
    image: redis:8
    restart: unless-stopped
    command: [redis-server, --save, ""]
    healthcheck:
      <<: *probe
      interval: 5s
      test: [CMD, redis-cli, ping]

volumes:
  postgres:
