package checkpoints

import "testing"

// LargeFrom sets the size from which a default checkpoint leaves a mount out, for one test.
func LargeFrom(t *testing.T, size int64) {
	usual := largeMount
	largeMount = size
	t.Cleanup(func() { largeMount = usual })
}
