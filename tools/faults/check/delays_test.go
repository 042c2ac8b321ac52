package main

import (
	"testing"

	"holdfast/tools/faults/history"
)

// The record is sent at 10 s, and is due at 15 s.
func TestDelays(t *testing.T) {
	const second = 1_000_000
	ahead := func(at, until int64) []history.Note {
		return []history.Note{{Kind: "ahead", At: at * second, Until: until * second}}
	}
	cases := []struct {
		name   string
		had    int64
		notes  []history.Note
		broken []string
	}{
		{name: "on time", had: 15 * second},
		{name: "early", had: 15*second - 1, broken: []string{early}},
		{name: "never", broken: []string{acceptedUnworked}},
		{name: "early by a clock", had: 12 * second, notes: ahead(11, 13)},
		{name: "let go by a clock that is right again", had: 14 * second, notes: ahead(11, 12)},
		{name: "sent after the clock was right again", had: 12 * second, notes: ahead(5, 8), broken: []string{early}},
		{name: "had before the clock was wrong", had: 12 * second, notes: ahead(13, 14), broken: []string{early}},
		{name: "a loss is no excuse", had: 12 * second, notes: loss(0, 11*second, 12*second, nil), broken: []string{early}},
	}
	for _, c := range cases {
		t.Run(c.name, func(t *testing.T) {
			p := newPlant(t)
			p.write("producer.1.acks-1", history.Event{Kind: history.Delayed, Asked: 10 * second, At: 15 * second, Entries: []history.Entry{{}}})
			p.event(history.Logged, 0)
			if c.had != 0 {
				p.work(accept("a", 0, 1, c.had, c.had+1))
			}
			for _, note := range c.notes {
				p.note(note)
			}
			if r := p.check(c.broken...); r.Counts["delayed records"] != 1 {
				t.Error(r.Counts)
			}
		})
	}
}
