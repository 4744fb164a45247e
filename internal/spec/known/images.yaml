- name: postgres
  kind: database
  repositories: [postgres, postgresql, pgvector, postgis, timescaledb]
  variable: PGDATA
- name: mysql
  kind: database
  repositories: [mysql]
- name: mariadb
  kind: database
  repositories: [mariadb]
- name: mongodb
  kind: database
  repositories: [mongo, mongodb]
- name: redis
  kind: database
  repositories: [redis]
- name: valkey
  kind: database
  repositories: [valkey]
- name: qdrant
  kind: database
  repositories: [qdrant]
- name: weaviate
  kind: database
  repositories: [weaviate]
- name: chroma
  kind: database
  repositories: [chroma]
- name: meilisearch
  kind: database
  repositories: [meilisearch]
- name: clickhouse
  kind: database
  repositories: [clickhouse-server, clickhouse]
- name: opensearch
  kind: database
  repositories: [opensearch]
- name: neo4j
  kind: database
  repositories: [neo4j]
- name: minio
  kind: database
  repositories: [minio]
- name: ollama
  kind: model store
  repositories: [ollama]
  models: [/root/.ollama/models]
- name: picoclaw
  kind: agent
  repositories: [sipeed/picoclaw]
  data: [/root/.picoclaw]
  never_rewind: [/root/.picoclaw/auth.json, /root/.picoclaw/workspace/whatsapp/, /root/.picoclaw/workspace/matrix/, /root/.picoclaw/channels/weixin/]
  ready_url: http://localhost:18790/ready
