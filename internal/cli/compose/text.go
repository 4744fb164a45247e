package compose

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"os"
	"strings"

	"golang.org/x/text/encoding"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"github.com/drover/drover/internal/api"
)

var (
	errTooLarge = fmt.Errorf("it is over the limit of %d MiB once it is expanded", api.MaxApplyBody>>20)
	lineEnds    = strings.NewReplacer("\r\n", "\n", "\r", "\n")
)

// maxRead is how much a project may read from files. A file that several services name counts for each.
const maxRead = 32 << 20

// disk reads a project's files.
type disk struct {
	stdin    io.Reader
	read     int      // bytes, so far
	warnings []string // of the files of variables
}

func (d *disk) readText(path string) ([]byte, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer file.Close() //nolint:errcheck // It is only read.
	text, err := decodeText(path, file)
	if d.read += len(text); d.read > maxRead {
		return nil, fmt.Errorf("%s: the project is over the limit of %d MiB read from files, with each counted as often as it is named", path, maxRead>>20)
	}
	return text, err
}

// decodeText returns a file's text as UTF-8 with plain line ends, however it was saved.
func decodeText(name string, file io.Reader) ([]byte, error) {
	text, err := io.ReadAll(io.LimitReader(transform.NewReader(file, unicode.BOMOverride(encoding.UTF8Validator)), api.MaxApplyBody+1))
	switch {
	case errors.Is(err, encoding.ErrInvalidUTF8):
		return nil, fmt.Errorf("%s, line %d: this is not UTF-8; save the file as UTF-8", name, bytes.Count(text, []byte("\n"))+1)
	case len(text) > api.MaxApplyBody:
		return nil, fmt.Errorf("%s: %w", name, errTooLarge)
	}
	return []byte(lineEnds.Replace(string(text))), err
}
