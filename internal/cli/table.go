package cli

import (
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/drover/drover/internal/cli/terminal"
)

const (
	tableWidth = 120
	columnGap  = 2
)

// table prints rows in aligned columns. A cell that does not fit goes on in the lines below, so nothing is cut.
func (a *app) table(rows [][]string) {
	widths := columnWidths(rows)
	for _, row := range rows {
		var lines []string
		start := 0
		for i, cell := range row {
			for n, piece := range wrap(terminal.OneLine(cell), widths[i]) {
				if n == len(lines) {
					lines = append(lines, "")
				}
				lines[n] += strings.Repeat(" ", start-utf8.RuneCountInString(lines[n])) + piece
			}
			start += widths[i] + columnGap
		}
		for _, line := range lines {
			a.printf("%s", strings.TrimRight(line, " "))
		}
	}
}

// columnWidths narrows the widest columns until all fit. It breaks a word only once no column has a space left to break at.
func columnWidths(rows [][]string) []int {
	var widths, longestWord []int
	for _, row := range rows {
		for i, cell := range row {
			if i == len(widths) {
				widths, longestWord = append(widths, 1), append(longestWord, 1)
			}
			cell = terminal.OneLine(cell)
			widths[i] = max(widths[i], min(tableWidth, utf8.RuneCountInString(cell)))
			indent := indentOf(cell)
			for word := range strings.FieldsSeq(cell) {
				longestWord[i], indent = max(longestWord[i], indent+utf8.RuneCountInString(word)), 0
			}
		}
	}
	excess := -columnGap - tableWidth
	for _, width := range widths {
		excess += width + columnGap
	}
	for ; excess > 0; excess-- {
		narrowed := -1
		for i, width := range widths {
			if width > longestWord[i] && (narrowed < 0 || width > widths[narrowed]) {
				narrowed = i
			}
		}
		if narrowed < 0 {
			narrowed = slices.Index(widths, slices.Max(widths))
		}
		widths[narrowed]--
	}
	return widths
}

func indentOf(text string) int { return len(text) - len(strings.TrimLeft(text, " ")) }

// wrap breaks text into lines of at most that width, at spaces where it can.
func wrap(text string, width int) (lines []string) {
	rest := []rune(text)
	for len(rest) > width {
		end := width
		for end > 0 && rest[end] != ' ' {
			end--
		}
		if end <= indentOf(string(rest)) {
			lines, rest = append(lines, string(rest[:width])), rest[width:]
		} else {
			lines, rest = append(lines, string(rest[:end])), rest[end+1:]
		}
	}
	return append(lines, string(rest))
}
