package wire

import "bytes"

// events finds the JSON in a reply: the data of server-sent events, or else the whole of it. It goes by the
// bytes, since servers mislabel their streams, and Gemini ends a failed stream with bare JSON.
type events struct {
	state   lineState
	matched int  // how much of "data:" the line has begun with
	afterCR bool // a line feed now is part of the last line's end
}

// documents is a scanner of any type.
type documents interface {
	write([]byte)
	reset()
}

type lineState int

const (
	lineStart lineState = iota
	dataLine
	otherLine
	bareJSON
)

const dataPrefix = "data:"

func (e *events) write(p []byte, to documents) {
	for len(p) > 0 {
		switch e.state {
		case bareJSON:
			to.write(p)
			return
		case lineStart:
			if e.begin(p[0], to) {
				p = p[1:]
			}
		default:
			end := lineEnd(p)
			if e.state == dataLine {
				to.write(p[:end])
			}
			if end == len(p) {
				return
			}
			e.state, e.afterCR, p = lineStart, p[end] == '\r', p[end+1:]
		}
	}
}

// begin looks at a byte at the start of a line, and reports whether it is used up.
func (e *events) begin(c byte, to documents) bool {
	afterCR := e.afterCR
	e.afterCR = false
	switch {
	case c == dataPrefix[e.matched]:
		if e.matched++; e.matched == len(dataPrefix) {
			e.state, e.matched = dataLine, 0
		}
	case e.matched > 0:
		e.state, e.matched = otherLine, 0
		return false
	case c == '\n' && afterCR:
	case c == '\n' || c == '\r': // an empty line ends the event
		e.afterCR = c == '\r'
		to.reset()
	case c == ' ' || c == '\t' || c == 0xEF || c == 0xBB || c == 0xBF: // padding, or a byte order mark
	case c == '{' || c == '[':
		e.state = bareJSON
		to.reset()
		return false
	default:
		e.state = otherLine
	}
	return true
}

func lineEnd(p []byte) int {
	// Looking no further than this keeps the work linear when lines end in CR alone.
	const stride = 512
	for from := 0; from < len(p); from += stride {
		part := p[from:min(from+stride, len(p))]
		lf := bytes.IndexByte(part, '\n')
		if lf >= 0 {
			part = part[:lf]
		}
		if cr := bytes.IndexByte(part, '\r'); cr >= 0 {
			return from + cr
		}
		if lf >= 0 {
			return from + lf
		}
	}
	return len(p)
}
