package known

import (
	"strings"
	"testing"
)

func TestCrosses(t *testing.T) {
	// A release is its tag, then its variables; "label" stands for the standard label.
	release := func(text string) Release {
		words := strings.Fields(text)
		r := Release{Tag: words[0], Env: words[1:]}
		r.Labels = map[string]string{versionLabel: r.says("label")}
		return r
	}
	for _, c := range []struct{ name, from, to, want string }{
		{"postgres", "latest PG_MAJOR=17", "latest PG_MAJOR=18", "17 18"},
		{"postgres", "latest PG_VERSION=17.8-1.pgdg12+1", "latest PG_VERSION=17.9-1.pgdg13+1", ""},
		{"postgres", "0.8.0-pg15 PG_MAJOR=15", "1.0.0-pg15 PG_MAJOR=15", ""},
		{"postgres", "16.4-alpine", "17.0-alpine", "16 17"},
		{"postgres", "latest", "latest PG_MAJOR=18", ""},
		{"mysql", "8 MYSQL_VERSION=8.0.40-1.el9", "8 MYSQL_VERSION=8.4.10-1.el9", "8.0 8.4"},
		{"mariadb", "latest label=11.8.2", "latest label=11.8.8", ""},
		{"mariadb", "latest label=11.8.8", "latest label=12.2.2", "11.8 12.2"},
		{"meilisearch", "v1.35.1", "v1.36.0", "1.35 1.36"},
		{"qdrant", "v1.9.0", "v1.10.0", ""},
		{"clickhouse", "25.3 label=22.04", "25.8 label=24.04", ""},
		{"clickhouse", "25.3 label=22.04", "26.1 label=22.04", "25 26"},
		{"neo4j", "latest NEO4J_TARBALL=neo4j-community-5.26.0-unix.tar.gz", "latest NEO4J_TARBALL=neo4j-community-2025.01.0-unix.tar.gz", "5 2025"},
		{"neo4j", "2025.12.1", "2026.01.0", ""},
		{"minio", "RELEASE.2025-01-20T14-49-07Z", "RELEASE.2026-02-01T10-00-00Z", ""},
		{"n8n", "1.120.0", "2.0.0", ""},
	} {
		got := ""
		if was, now, crosses := Named(c.name).Crosses(release(c.from), release(c.to)); crosses {
			got = was + " " + now
		}
		if got != c.want {
			t.Errorf("%+v crosses %q", c, got)
		}
	}
}
