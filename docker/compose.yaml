# PostgreSQL, MLflow, Prefect, the deployments and a model server. See example.env and docs/production.md.
# No password is part of a command or a URL, since those end up in logs.
name: churngate

x-service: &service
  build: {context: .., dockerfile: docker/Dockerfile}
  init: true
  restart: unless-stopped

x-check: &check
  interval: 15s
  timeout: 15s
  retries: 4
  start_period: 2m

x-no-telemetry: &no-telemetry
  DO_NOT_TRACK: "true"
  MLFLOW_DISABLE_TELEMETRY: "true"
  MLFLOW_MODEL_CATALOG_URI: ""
  PREFECT_SERVER_ANALYTICS_ENABLED: "false"
  PREFECT_SERVER_UI_SHOW_PROMOTIONAL_CONTENT: "false"

x-database: &database
  PGHOST: postgres
  PGUSER: churngate
  PGPASSWORD: ${POSTGRES_PASSWORD:?set it in docker/.env}

x-mlflow-client: &mlflow-client
  MLFLOW_TRACKING_URI: http://mlflow:5000
  MLFLOW_TRACKING_USERNAME: admin
  MLFLOW_TRACKING_PASSWORD: ${MLFLOW_PASSWORD:?set it in docker/.env}

services:
  postgres:
    image: postgres:15.13-bookworm
    restart: unless-stopped
    environment:
      POSTGRES_USER: churngate
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:?set it in docker/.env}
    volumes:
      - postgres:/var/lib/postgresql/data
      - ./databases.sql:/docker-entrypoint-initdb.d/databases.sql:ro
    healthcheck:
      <<: *check
      # Over TCP, which stays closed until the databases have been made.
      test: [CMD, pg_isready, --host, 127.0.0.1, --username, churngate, --dbname, prefect]

  mlflow:
    <<: *service
    command: >-
      mlflow server --app-name basic-auth --workers 1
      --backend-store-uri postgresql+psycopg:///mlflow --artifacts-destination /state/artifacts
      --allowed-hosts mlflow:5000,localhost:5000,127.0.0.1:5000
    environment:
      <<: [*no-telemetry, *database]
      MLFLOW_HOST: 0.0.0.0
      MLFLOW_PORT: "5000"
      MLFLOW_AUTH_CONFIG_PATH: /etc/churngate/mlflow-auth.ini
      MLFLOW_AUTH_ADMIN_PASSWORD: ${MLFLOW_PASSWORD:?set it in docker/.env}
      MLFLOW_FLASK_SERVER_SECRET_KEY: ${MLFLOW_SECRET_KEY:?set it in docker/.env}
      MLFLOW_SERVER_ENABLE_JOB_EXECUTION: "false"
      HEALTH_LOGIN: admin:${MLFLOW_PASSWORD}
    volumes: [mlflow:/state]
    ports: [127.0.0.1:5000:5000]
    depends_on:
      postgres: {condition: service_healthy}
    healthcheck:
      <<: *check
      test:
        - CMD
        - python
        - /etc/churngate/healthy.py
        - http://mlflow:5000/api/2.0/mlflow/experiments/get?experiment_id=0
        - experiment_id

  prefect:
    <<: *service
    command: prefect server start
    environment:
      <<: [*no-telemetry, *database]
      PREFECT_HOME: /state
      PREFECT_SERVER_API_HOST: 0.0.0.0
      PREFECT_SERVER_API_PORT: "4200"
      PREFECT_SERVER_API_AUTH_STRING: admin:${PREFECT_PASSWORD:?set it in docker/.env}
      PREFECT_SERVER_DATABASE_CONNECTION_URL: postgresql+asyncpg:///prefect
      # A lease kept in memory is lost in a restart, and then the lock on the alias never comes back.
      PREFECT_SERVER_CONCURRENCY_LEASE_STORAGE: prefect.server.concurrency.lease_storage.filesystem
      PREFECT_SERVER_CORS_ALLOWED_ORIGINS: http://127.0.0.1:4200
      PREFECT_SERVER_UI_API_URL: /api
      PREFECT_SERVER_UI_STATIC_DIRECTORY: /state/ui
      HEALTH_LOGIN: admin:${PREFECT_PASSWORD}
    volumes: [prefect:/state]
    ports: [127.0.0.1:4200:4200]
    depends_on:
      postgres: {condition: service_healthy}
    healthcheck:
      <<: *check
      test: [CMD, python, /etc/churngate/healthy.py, "http://prefect:4200/api/block_types/slug/secret", secret]

  deployments:
    <<: *service
    command: churngate up --no-serve --name ${CHURNGATE_NAME:?set it in docker/.env}
    environment:
      <<: [*no-telemetry, *mlflow-client]
      CHURNGATE_HOME: /state
      CHURNGATE_MLFLOW_UI_URL: http://127.0.0.1:5000
      PREFECT_API_URL: http://prefect:4200/api
      PREFECT_API_AUTH_STRING: admin:${PREFECT_PASSWORD}
      PREFECT_UI_URL: http://127.0.0.1:4200
      HEALTH_LOGIN: admin:${PREFECT_PASSWORD}
    volumes:
      - deployments:/state
      - ${CHURNGATE_FOLDER:?set it in docker/.env}:/project
    stop_grace_period: 30s
    depends_on:
      mlflow: {condition: service_healthy}
      prefect: {condition: service_healthy}
    healthcheck:
      <<: *check
      test:
        - CMD
        - python
        - /etc/churngate/healthy.py
        - http://prefect:4200/api/deployments/name/retrain/${CHURNGATE_NAME}
        - '"status":"READY"'

  # It follows the alias, and is unhealthy until there is a champion. Set the token before you publish it beyond loopback.
  model:
    <<: *service
    command: churngate serve --name ${CHURNGATE_NAME} --host 0.0.0.0 --port 8000 --token-optional
    environment:
      <<: [*no-telemetry, *mlflow-client]
      CHURNGATE_SERVE_TOKEN: ${CHURNGATE_SERVE_TOKEN:-}
    ports: [127.0.0.1:8000:8000]
    stop_grace_period: 15s
    depends_on:
      mlflow: {condition: service_healthy}
    healthcheck:
      <<: *check
      test: [CMD, python, /etc/churngate/healthy.py, "http://model:8000/ping", ""]

  # An optional Dask cluster: `--profile cluster`. It has no login and runs any code that it is sent, so it publishes no port.
  scheduler:
    <<: *service
    profiles: [cluster]
    command: dask scheduler --host scheduler --port 8786 --no-dashboard --dashboard-address 127.0.0.1:0
    environment: *no-telemetry
    healthcheck:
      <<: *check
      test: [CMD, python, -c, "import sys, distributed; distributed.Client(sys.argv[1], timeout=10).close()", "scheduler:8786"]

  worker:
    <<: *service
    profiles: [cluster]
    command: >-
      dask worker scheduler:8786 --nthreads ${CHURNGATE_WORKER_THREADS:-2} --memory-limit ${CHURNGATE_WORKER_MEMORY:-4GB}
      --no-dashboard --dashboard-address 127.0.0.1:0
    environment: *no-telemetry
    deploy:
      replicas: ${CHURNGATE_WORKERS:-2}
    # At the same path as in `deployments`, since workers read their own parts of a table.
    volumes:
      - ${CHURNGATE_FOLDER:?set it in docker/.env}:/project:ro
    depends_on:
      scheduler: {condition: service_healthy}

volumes:
  postgres:
  mlflow:
  prefect:
  deployments:
