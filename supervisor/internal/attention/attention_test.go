package attention_test

import (
	"testing"

	"github.com/drover/drover/internal/api"
	"github.com/drover/drover/supervisor/internal/attention"
	"github.com/drover/drover/supervisor/internal/sim"
)

func TestTheMostUrgentAttentionCarriesTheOthersInOrder(t *testing.T) {
	var codes string
	for _, one := range attention.MostUrgent([]api.Attention{attention.CheckpointFailed("op_1"), attention.KeepsGoingDown("ann", 5), attention.Alert("help")}).All() {
		codes += one.Code + " "
	}
	sim.Expect(t, "the codes", codes, "crash_loop alert checkpoint_failed ")
}
