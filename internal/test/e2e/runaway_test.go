package e2e

import (
	"bufio"
	"io"
	"testing"

	"github.com/drover/drover/internal/api"
)

// endless is a prompt command that says "begin" and then takes up to a century.
const endless = "prompt: [/agent, task, 876000h]"

func TestAReplyIsPrintedWhileItsCommandRuns(t *testing.T) {
	t.Parallel()
	s := serve(t)
	s.cooperating(map[string][2]string{"a": {"", endless}})
	send := s.command("send", "a", "hello")
	pipe, err := send.StdoutPipe()
	check(t, err)
	check(t, send.Start())
	out := bufio.NewReader(pipe)
	if line, err := out.ReadString('\n'); line != "begin\n" {
		t.Fatalf("it printed %q: %v", line, err)
	}
	running, err := s.api.Operations(t.Context(), api.OperationQuery{Kind: api.KindMessage, State: api.OpRunning})
	if err != nil || len(running.Items) != 1 {
		t.Fatalf("running: %+v, %v", running, err)
	}
	s.run("cancel", running.Items[0].ID).expect(t, 0, "was cancelled").without(t, "have not ended")
	rest, _ := io.ReadAll(out)
	if err := send.Wait(); err == nil || len(rest) > 0 {
		t.Errorf("send went on to print %q, and ended with %v", rest, err)
	}
	if op := s.wait(running.Items[0], nil); op.Result.Reply != "begin\n" || s.agent(s.name("a")).Busy {
		t.Errorf("the stored reply is %q, and the agent is %+v", op.Result.Reply, s.agent(s.name("a")))
	}
}

func TestACancelEndsACommandPastItsTimeoutAfterARestartOfDrover(t *testing.T) {
	t.Parallel()
	s := serve(t)
	s.cooperating(map[string][2]string{"a": {"", endless + ", prompt_timeout: 5s"}})
	name := s.name("a")
	started := s.inspect(name).State.StartedAt
	op := s.wait(s.api.Send(t.Context(), name, "hello", false))
	eventually(t, "it is stuck", func() bool {
		at := s.agent(name).Attention
		return at != nil && at.Code == api.AttentionStuck
	})
	s.kill()
	s.boot()
	s.run("cancel", op.ID).expect(t, 0, "has now been ended")
	eventually(t, "the attention clears", func() bool { return s.agent(name).Attention == nil })
	if now := s.inspect(name); s.agent(name).Busy || now.State.StartedAt != started || !now.State.Running {
		t.Errorf("the agent is %+v", s.agent(name))
	}
}

func TestPageShowsAReplyAsItIsWrittenAndCancelsIt(t *testing.T) {
	t.Parallel()
	s := serve(t)
	s.cooperating(map[string][2]string{"a": {"", endless}})
	b := signedIn(t, s, api.Operator)
	b.visit("#/agents/" + s.name("a"))
	b.fill("Message", "hello")
	b.press("Send")
	b.sees(".messages .reply", "begin")
	b.press("Cancel message " + s.name("a"))
	b.sees(".messages", "Cancelled", "begin")
}
