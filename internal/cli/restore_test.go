package cli

import "testing"

func TestACompressedBackupIsNotCalledDamaged(t *testing.T) {
	e := env{"DROVER_DATA_DIR": t.TempDir()}
	e.drover(t.Context(), "\x1f\x8b\x08\x00", "restore", "-").want(t, 2, "is compressed", "zcat")
}
