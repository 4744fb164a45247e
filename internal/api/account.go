package api

import (
	"fmt"
	"regexp"
	"slices"
	"strings"
	"time"
)

// Account tells a person of a release that failed. It holds only drover's own words, in whole sentences. What the agent
// printed is in the Logs beside it.
type Account struct {
	State string `json:"state"`          // whether the agent is up, on what, and why
	Data  string `json:"data,omitempty"` // what became of its data
	Next  string `json:"next,omitempty"` // what drover or the reader does next
}

// String is the account as one message. A nil Account has none.
func (a *Account) String() string {
	if a == nil {
		return ""
	}
	return strings.Join(slices.DeleteFunc([]string{a.State, a.Data, a.Next}, func(part string) bool { return part == "" }), " ")
}

var sentenceEnd = regexp.MustCompile(`\. \p{Lu}`)

// Sentences splits a message of drover's own, so that each sentence can have a line.
func Sentences(message string) (sentences []string) {
	for at := sentenceEnd.FindStringIndex(message); at != nil; at = sentenceEnd.FindStringIndex(message) {
		sentences, message = append(sentences, message[:at[0]+1]), message[at[0]+2:]
	}
	if message == "" {
		return sentences
	}
	return append(sentences, message)
}

// Standing says how a change left its agent: "scout is up on 1.4.2". It is only the name where that is not known.
func (r Row) Standing() string {
	on := ""
	if r.Version != "" {
		on = " on " + r.Version
	}
	switch r.State {
	case StateRunning:
		return r.Agent + " is up" + on
	case StateStarting, StateUnhealthy:
		return r.Agent + " is " + string(r.State) + on
	case StateCompleted:
		return r.Agent + " has completed" + on
	case StateStopped:
		return r.Agent + " is stopped"
	case StateFailed:
		return r.Agent + " is DOWN"
	}
	return r.Agent
}

// Words say what a restore did. They complete "its data …". will is the verb for a dry run.
func (r Restored) Words(agent, will string) string {
	verb := "was"
	switch {
	case r.Spared:
		why := "others may have written to it"
		if r.Incomplete {
			why = "a large mount was not saved with it"
		}
		return fmt.Sprintf("was not rewound, since %s; `drover checkpoint restore %s %s` rewinds it", why, agent, r.Checkpoint)
	case r.Failed:
		return "could not be rewound to the checkpoint " + r.Checkpoint + ", and is as the new release left it"
	case r.DryRun:
		verb = will + " be"
	}
	text := verb + " rewound to the checkpoint " + r.Checkpoint
	if r.Undid > 0 {
		text += ", undoing " + time.Duration(r.Undid).String()
	}
	if len(r.LeftAlone) > 0 {
		text += ", except in " + strings.Join(r.LeftAlone, ", ")
	}
	return text
}

// Kept is the sentence on where the data is that a restore replaced, or "".
func (r Restored) Kept() string {
	switch {
	case r.Displaced == "" || r.Spared:
		return ""
	case r.Failed:
		return "A copy of it is in the checkpoint " + r.Displaced + "."
	}
	return "What that replaced is kept in the checkpoint " + r.Displaced + "."
}

// Words say what a restore did to the files.
func (c FileCounts) Words() string {
	return fmt.Sprintf("%d brought back, %d deleted, %d rewritten", c.Added, c.Removed, c.Modified)
}
