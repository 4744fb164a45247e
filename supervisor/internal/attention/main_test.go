package attention_test

import (
	"testing"

	"github.com/drover/drover/supervisor/internal/sim"
)

func TestMain(m *testing.M) { sim.Main(m) }
