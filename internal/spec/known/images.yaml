# What drover knows of popular images. An entry holds only what is harmless once it has gone stale, so no commands.
# known.go explains the fields.

- name: postgres
  kind: database
  repositories: [postgres, postgresql, pgvector, pgvecto-rs, postgis, timescaledb, timescaledb-ha, paradedb]
  variable: PGDATA
  checked: 2026-12-31
  data: [/var/lib/postgresql]
  version: [PG_MAJOR, PG_VERSION]
- name: mysql
  kind: database
  repositories: [mysql, mysql-server]
  checked: 2026-12-31
  data: [/var/lib/mysql]
  version: [MYSQL_VERSION]
  major_parts: 2
- name: mariadb
  kind: database
  repositories: [mariadb]
  checked: 2026-12-31
  data: [/var/lib/mysql]
  major_parts: 2
- name: mongodb
  kind: database
  repositories: [mongo, mongodb, mongodb-community-server]
  checked: 2026-12-31
  data: [/data/db, /data/configdb]
  version: [MONGO_VERSION]
  major_parts: 2
- name: redis
  kind: database
  repositories: [redis, redis-stack, redis-stack-server]
  checked: 2026-12-31
  data: [/data]
  version: [REDIS_VERSION]
- name: valkey
  kind: database
  repositories: [valkey]
  checked: 2026-12-31
  data: [/data]
  version: [VALKEY_VERSION]
- name: qdrant
  kind: database
  repositories: [qdrant]
  checked: 2026-12-31
  data: [/qdrant/storage]
- name: weaviate
  kind: database
  repositories: [weaviate]
  checked: 2026-12-31
  data: [/var/lib/weaviate]
- name: chroma
  kind: database
  repositories: [chroma]
  checked: 2026-12-31
  data: [/data, /chroma/chroma]
- name: meilisearch
  kind: database
  repositories: [meilisearch]
  checked: 2026-12-31
  data: [/meili_data]
  major_parts: 2 # it refuses the data of any other minor version
- name: clickhouse
  kind: database
  repositories: [clickhouse, clickhouse-server]
  checked: 2026-12-31
  data: [/var/lib/clickhouse]
- name: opensearch
  kind: database
  repositories: [opensearch]
  checked: 2026-12-31
  data: [/usr/share/opensearch/data]
  version: [org.label-schema.version]
- name: neo4j
  kind: database
  repositories: [neo4j]
  checked: 2026-12-31
  data: [/data]
  version: [NEO4J_TARBALL]
- name: minio
  kind: database
  repositories: [minio]
  checked: 2026-12-31
  data: [/data]

- name: openclaw
  kind: agent
  repositories: [openclaw]
  checked: 2026-12-31
  data: [/home/node/.openclaw, /home/node/.config/openclaw]
  never_rewind: # its OAuth tokens are rows of its database, and cannot be left out
    - /home/node/.openclaw/credentials/whatsapp
    - /home/node/.openclaw/matrix/accounts
  ready_url: http://localhost:18789/readyz
  gateway: set models.providers.NAME.baseUrl in its openclaw.json
- name: hermes
  kind: agent
  repositories: [hermes-agent]
  checked: 2026-12-31
  data: [/opt/data]
  never_rewind:
    - /opt/data/.drain_request.json
    - /opt/data/auth.json
    - /opt/data/platforms/whatsapp/session
    - /opt/data/platforms/matrix/store
    - /opt/data/whatsapp
    - /opt/data/matrix
    - /opt/data/profiles/*/.drain_request.json
    - /opt/data/profiles/*/auth.json
    - /opt/data/profiles/*/platforms/whatsapp/session
    - /opt/data/profiles/*/platforms/matrix/store
    - /opt/data/profiles/*/whatsapp
    - /opt/data/profiles/*/matrix
  ready_url: http://localhost:8642/health
  failures: [docker_config_migrate.py failed]
  gateway: set GEMINI_BASE_URL for Gemini or OPENROUTER_BASE_URL for OpenRouter, and take keys and URLs out of its own .env
  advice: unless its command is `gateway run --no-supervise`, it restarts a crashed gateway where drover cannot see it
- name: picoclaw
  kind: agent
  repositories: [picoclaw]
  checked: 2026-12-31
  data: [/root/.picoclaw]
  never_rewind:
    - /root/.picoclaw/auth.json
    - /root/.picoclaw/workspace/whatsapp
    - /root/.picoclaw/workspace/matrix
    - /root/.picoclaw/channels/weixin
  ready_url: http://localhost:18790/ready
  gateway: set api_base in its config.json
- name: n8n
  kind: agent
  repositories: [n8n]
  checked: 2026-12-31
  data: [/home/node/.n8n]
  ready_url: http://localhost:5678/healthz/readiness
  gateway: set the base URL in each of its model credentials
- name: open-webui
  kind: agent
  repositories: [open-webui]
  checked: 2026-12-31
  data: [/app/backend/data]
  ready_url: http://localhost:8080/health
  failures: [Error running migrations]
  gateway: set OPENAI_API_BASE_URL, or the connection's URL in its admin settings once one is saved there
- name: librechat
  kind: agent
  repositories: [librechat, librechat-api, librechat-dev, librechat-dev-api]
  checked: 2026-12-31
  data: [/app/data, /app/uploads, /app/client/public/images]
  ready_url: http://localhost:3080/health
  gateway: set ANTHROPIC_REVERSE_PROXY or OPENAI_REVERSE_PROXY

- name: ollama
  kind: model store
  repositories: [ollama]
  checked: 2026-12-31
  models: [/root/.ollama/models]
- name: vllm
  kind: model store
  repositories: [vllm-openai]
  checked: 2026-12-31
  models: [/root/.cache/huggingface]
- name: localai
  kind: model store
  repositories: [localai, local-ai]
  checked: 2026-12-31
  models: [/models]

- name: nginx
  kind: proxy
  repositories: [nginx, nginx-unprivileged]
  checked: 2026-12-31
- name: haproxy
  kind: proxy
  repositories: [haproxy]
  checked: 2026-12-31
