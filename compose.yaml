# A team's server and its database. docs/deployment.md says how to run it.
services:
  rematviz:
    build:
      context: .
      dockerfile: Containerfile
    init: true
    restart: unless-stopped
    # There are no accounts, so it is reachable from this machine alone unless you choose otherwise.
    ports:
      - "${REMATVIZ_LISTEN:-127.0.0.1:8000}:8000"
    environment:
      REMATVIZ_DATABASE: postgresql://rematviz@database/rematviz
      PGPASSWORD: ${POSTGRES_PASSWORD:?Put a POSTGRES_PASSWORD into .env}
      REMATVIZ_TOKEN: ${REMATVIZ_TOKEN:?Put a REMATVIZ_TOKEN into .env}
      REMATVIZ_PUBLIC_URL: ${REMATVIZ_PUBLIC_URL:-}
      REMATVIZ_ALLOWED_HOSTS: ${REMATVIZ_ALLOWED_HOSTS:-}
    depends_on:
      database:
        condition: service_healthy

  database:
    image: postgres:17
    restart: unless-stopped
    environment:
      POSTGRES_USER: rematviz
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:?Put a POSTGRES_PASSWORD into .env}
    volumes:
      - analyses:/var/lib/postgresql/data
    healthcheck:
      test: ["CMD", "pg_isready", "--host", "127.0.0.1", "--username", "rematviz"]
      interval: 5s
      retries: 12

volumes:
  analyses:
