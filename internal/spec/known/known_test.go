package known

import (
	"bytes"
	"net/url"
	"path"
	"slices"
	"testing"
	"time"

	"go.yaml.in/yaml/v4"
)

func TestEntriesAreWhole(t *testing.T) {
	strict := yaml.NewDecoder(bytes.NewReader(file))
	strict.KnownFields(true)
	if err := strict.Decode(new([]Image)); err != nil {
		t.Fatal(err)
	}
	for _, image := range All() {
		if _, err := time.Parse(time.DateOnly, image.Checked); err != nil {
			t.Errorf("%s: %v", image.Name, err)
		}
		for _, repository := range image.Repositories {
			if got := For(repository, func(string) bool { return false }).Name; got != image.Name {
				t.Errorf("the repository %s of %s finds %q", repository, image.Name, got)
			}
		}
		for _, p := range slices.Concat(image.Data, image.Models, image.NeverRewind) {
			if !path.IsAbs(p) || path.Clean(p) != p {
				t.Errorf("%s: %s is not a clean whole path", image.Name, p)
			}
		}
		ready, err := url.Parse(image.ReadyURL)
		if err != nil {
			t.Fatal(err)
		}
		whole := map[Kind]bool{
			Database:   image.Data != nil,
			Agent:      image.Data != nil && ready.Hostname() == "localhost" && image.Gateway != "",
			ModelStore: image.Models != nil,
			Proxy:      true,
		}
		if !whole[image.Kind] {
			t.Errorf("%s lacks what its kind needs: %+v", image.Name, image)
		}
	}
}

func TestNamesInPublicComposeFiles(t *testing.T) {
	for want, images := range map[string][]string{
		"postgres":    {"postgres:15-alpine", "docker.io/postgres:17", "pgvector/pgvector:0.8.0-pg15-trixie", "ankane/pgvector", "bitnami/postgresql", "localhost:5000/postgres"},
		"mongodb":     {"mongo:8.0.20"},
		"redis":       {"docker.io/redis:7", "redis/redis-stack-server"},
		"qdrant":      {"qdrant/qdrant", "langgenius/qdrant:v1.7.3"},
		"weaviate":    {"semitechnologies/weaviate:1.27.0", "cr.weaviate.io/semitechnologies/weaviate"},
		"chroma":      {"chromadb/chroma", "ghcr.io/chroma-core/chroma:1.5.9"},
		"meilisearch": {"getmeili/meilisearch:v1.35.1"},
		"clickhouse":  {"docker.io/clickhouse/clickhouse-server"},
		"minio":       {"cgr.dev/chainguard/minio", "quay.io/minio/minio:RELEASE.2025-01-20T14-49-07Z"},
		"openclaw":    {"openclaw:local", "ghcr.io/openclaw/openclaw:2026.7.1"},
		"hermes":      {"hermes-agent", "nousresearch/hermes-agent:v2026.8.19"},
		"n8n":         {"n8nio/n8n", "docker.n8n.io/n8nio/n8n", "ghcr.io/n8n-io/n8n"},
		"librechat":   {"ghcr.io/danny-avila/librechat-dev", "registry.librechat.ai/librechat-ai/librechat-dev-api:latest"},
		"nginx":       {"nginx:1.27.0-alpine"},
		"": {
			"prometheuscommunity/postgres-exporter", "rediscommander/redis-commander", "mongo-express", "minio/mc", "mcp/postgres",
			"opensearchproject/opensearch-dashboards", "n8nio/runners", "jc21/nginx-proxy-manager", "postgres/other", "my-redis",
			"registry.librechat.ai/danny-avila/librechat-rag-api-dev-lite", "registry.librechat.ai/clickhouse/librechat-admin-panel",
		},
	} {
		for _, image := range images {
			if got := For(image, func(string) bool { return false }).Name; got != want {
				t.Errorf("%s is known as %q, want %q", image, got, want)
			}
		}
	}
}
