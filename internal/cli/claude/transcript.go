package claude

import (
	"bytes"
	"encoding/json"
	"errors"
	"io"
	"os"
	"slices"
)

// transcriptTail bounds what is read of a transcript, which grows to hundreds of megabytes.
const transcriptTail = 16 << 20

func contextTokens(path string) (int, error) {
	file, err := os.Open(path)
	if err != nil {
		return 0, err
	}
	defer file.Close() //nolint:errcheck // read-only
	info, err := file.Stat()
	if err != nil {
		return 0, err
	}
	tail, err := io.ReadAll(io.NewSectionReader(file, max(0, info.Size()-transcriptTail), transcriptTail))
	if err != nil {
		return 0, err
	}
	return lastUsage(tail)
}

// lastUsage returns the size of the context as of the transcript's last reply. The format is not a
// documented one, so a line that is not understood is passed over.
func lastUsage(transcript []byte) (int, error) {
	for _, line := range slices.Backward(bytes.Split(transcript, []byte("\n"))) {
		var record struct {
			Type      string `json:"type"`
			Sidechain bool   `json:"isSidechain"` // a subagent's, with a context of its own
			Message   struct {
				Usage struct {
					Input         uint32 `json:"input_tokens"`
					CacheCreation uint32 `json:"cache_creation_input_tokens"`
					CacheRead     uint32 `json:"cache_read_input_tokens"`
					Output        uint32 `json:"output_tokens"`
				} `json:"usage"`
			} `json:"message"`
		}
		if json.Unmarshal(line, &record) != nil || record.Type != "assistant" || record.Sidechain {
			continue
		}
		// An error that Claude Code words as a reply has a usage of zero.
		if u := record.Message.Usage; u.Input > 0 || u.CacheCreation > 0 || u.CacheRead > 0 {
			return int(u.Input) + int(u.CacheCreation) + int(u.CacheRead) + int(u.Output), nil
		}
	}
	return 0, errors.New("the transcript has no reply with a token count")
}
