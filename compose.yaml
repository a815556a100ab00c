# A shared home with all its servers. docs/hosts.md says how to start it.
name: feedback-pipeline

x-pipeline: &pipeline
  build: .
  restart: unless-stopped
  init: true
  environment: &variables
    FEEDBACK_HOME: s3://feedback/home
    FEEDBACK_DATABASE_URL: postgresql://feedback@postgres/feedback
    PGPASSWORD: ${POSTGRES_PASSWORD:?Run deploy/new-secrets first}
    AWS_ENDPOINT_URL: http://s3:8333
    AWS_DEFAULT_REGION: us-east-1
    AWS_ACCESS_KEY_ID: feedback
    AWS_SECRET_ACCESS_KEY: ${S3_SECRET_KEY:?Run deploy/new-secrets first}
    FEEDBACK_DAGSTER_URL:
    FEEDBACK_MLFLOW_URL:
  depends_on: &stores
    postgres: {condition: service_healthy}
    bucket: {condition: service_completed_successfully}

services:
  postgres:
    image: postgres:15
    restart: unless-stopped
    environment:
      POSTGRES_USER: feedback
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD}
    volumes: ["postgres:/var/lib/postgresql/data"]
    healthcheck:
      test: [CMD, pg_isready, --host=127.0.0.1, --username=feedback]
      interval: 5s

  s3:
    image: chrislusf/seaweedfs:4.18
    restart: unless-stopped
    # The master, the volumes and the filer check no key, so they stay on the container's loopback.
    command: >-
      server -dir=/data -ip=127.0.0.1 -ip.bind=127.0.0.1 -volume.max=0 -master.volumeSizeLimitMB=1024
      -s3 -s3.ip.bind=0.0.0.0 -s3.port.iceberg=0
    environment:
      AWS_ACCESS_KEY_ID: feedback
      AWS_SECRET_ACCESS_KEY: ${S3_SECRET_KEY}
    volumes: ["s3:/data"]

  bucket:
    <<: *pipeline
    restart: "no"
    entrypoint: [python, -c]
    command:
      - |
        import boto3, botocore.config
        s3 = boto3.client("s3", config=botocore.config.Config(retries={"mode": "standard", "max_attempts": 12}))
        if "feedback" not in [bucket["Name"] for bucket in s3.list_buckets()["Buckets"]]:
            s3.create_bucket(Bucket="feedback")
    depends_on: [s3]

  rabbitmq:
    image: rabbitmq:4
    hostname: rabbitmq  # its data is filed under its name
    restart: unless-stopped
    environment:
      RABBITMQ_DEFAULT_USER: feedback
      RABBITMQ_DEFAULT_PASS: ${RABBITMQ_PASSWORD:?Run deploy/new-secrets first}
    ports: ["127.0.0.1:5672:5672"]
    volumes: ["rabbitmq:/var/lib/rabbitmq"]

  collector:
    <<: *pipeline
    command: [serve, --host, 0.0.0.0]
    environment:
      <<: *variables
      FEEDBACK_WRITE_TOKEN: ${FEEDBACK_WRITE_TOKEN:?Run deploy/new-secrets first}
      FEEDBACK_REVIEW_TOKEN: ${FEEDBACK_REVIEW_TOKEN:?Run deploy/new-secrets first}
      FEEDBACK_CHATWOOT_SECRET: ${FEEDBACK_CHATWOOT_SECRET:-}
    ports: ["127.0.0.1:8400:8400"]
    healthcheck:
      test: [CMD, python, -c, "import urllib.request as r; r.urlopen('http://127.0.0.1:8400/health')"]
      start_period: 60s

  consumer:
    <<: *pipeline
    command: [consume]
    environment:
      <<: *variables
      FEEDBACK_QUEUE_URL: amqp://feedback:${RABBITMQ_PASSWORD}@rabbitmq/
    depends_on:
      <<: *stores
      rabbitmq: {condition: service_started}

  dagster:
    <<: *pipeline
    command: [ui, --only, dagster, --host, 0.0.0.0]
    ports: ["127.0.0.1:3000:3000"]
    volumes: ["cache:/home/feedback/.cache"]  # the models, so that they are downloaded once
    stop_grace_period: 30s

  mlflow:
    <<: *pipeline
    command: [ui, --only, mlflow, --host, 0.0.0.0]
    ports: ["127.0.0.1:5000:5000"]

volumes:
  postgres:
  s3:
  rabbitmq:
  cache:
