package main

import (
	"context"
	"fmt"
	"os"
	"slices"
	"strings"
	"text/tabwriter"
	"time"
)

// measure is a column of a comparison.
type measure struct {
	name string
	rate bool // more is better
}

// contender is a line of a comparison. One round of it gives a value for each measure.
type contender struct {
	name    string
	round   func(context.Context) ([]float64, error)
	results [][]float64
}

// compare gives every contender a turn in each round, so that a noisy stretch falls on all of them,
// and moves the first turn along, so that none always follows the same other.
func (b *bench) compare(ctx context.Context, measures []measure, contenders ...*contender) error {
	for round := range b.rounds {
		for turn := range contenders {
			c := contenders[(round+turn)%len(contenders)]
			values, err := c.round(ctx)
			if err != nil {
				return fmt.Errorf("%s: %w", c.name, err)
			}
			c.results = append(c.results, values)
		}
	}
	return report(measures, contenders...)
}

func report(measures []measure, contenders ...*contender) error {
	w := tabwriter.NewWriter(os.Stdout, 0, 0, 3, ' ', 0)
	if _, err := fmt.Fprint(w, table(measures, contenders)); err != nil {
		return err
	}
	return w.Flush()
}

// table gives each median with its range, and its ratio to the first contender's. A ratio above 1
// means that the first did better.
func table(measures []measure, contenders []*contender) string {
	var text strings.Builder
	for _, m := range measures {
		fmt.Fprintf(&text, "\t%s\tratio", m.name)
	}
	for _, c := range contenders {
		fmt.Fprintf(&text, "\n%s", c.name)
		for i, m := range measures {
			values, first := c.column(i), median(contenders[0].column(i))
			ratio := median(values) / first
			if m.rate {
				ratio = 1 / ratio
			}
			fmt.Fprintf(&text, "\t%s", figure(median(values)))
			if len(values) > 1 {
				fmt.Fprintf(&text, " (%s to %s)", figure(slices.Min(values)), figure(slices.Max(values)))
			}
			text.WriteString("\t")
			if c != contenders[0] && first > 0 {
				fmt.Fprintf(&text, "%.2f", ratio)
			}
		}
	}
	return text.String() + "\n"
}

func (c *contender) column(i int) (values []float64) {
	for _, result := range c.results {
		values = append(values, result[i])
	}
	return values
}

func figure(v float64) string {
	if v >= 100 {
		return fmt.Sprintf("%.0f", v)
	}
	return fmt.Sprintf("%.3g", v)
}

func median(values []float64) float64 {
	sorted := slices.Sorted(slices.Values(values))
	return (sorted[(len(sorted)-1)/2] + sorted[len(sorted)/2]) / 2
}

// seconds is how long one call takes.
func seconds(call func() error) (float64, error) {
	began := time.Now()
	err := call()
	return time.Since(began).Seconds(), err
}

// latency repeats a call for one burst, and gives its median time in milliseconds.
func (b *bench) latency(call func() error) (float64, error) {
	var times []float64
	for end := time.Now().Add(b.burst); len(times) == 0 || time.Now().Before(end); {
		took, err := seconds(call)
		if err != nil {
			return 0, err
		}
		times = append(times, took*1000)
	}
	return median(times), nil
}

// timed is a contender whose one measure is the latency of a call.
func (b *bench) timed(name string, call func() error) *contender {
	return &contender{name: name, round: func(context.Context) ([]float64, error) {
		ms, err := b.latency(call)
		return []float64{ms}, err
	}}
}

func pause(ctx context.Context, d time.Duration) error {
	select {
	case <-time.After(d):
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}
