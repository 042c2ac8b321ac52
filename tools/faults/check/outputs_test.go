package main

import (
	"testing"

	"holdfast/tools/faults/history"
)

func (p *plant) output(jobs ...job) {
	for _, j := range jobs {
		entries := []history.Entry{{Offset: j.offset, ID: history.ID(j.offset)}}
		p.write("survey.1.logs", history.Event{Kind: history.Output, At: j.had, Entries: entries})
	}
}

func TestOutputs(t *testing.T) {
	type jobs = []job
	first, again, third := accept("a", 0, 10, 11, 12), accept("b", 0, 30, 31, 32), accept("a", 0, 50, 51, 52)
	// Its worker never learned how its transaction ended.
	unsure, aborted := accept("a", 0, 10, 11, 0), failing(accept("a", 0, 10, 11, 0), history.Release)
	abortedAgain := failing(accept("b", 0, 30, 31, 0), history.Release)
	cases := []struct {
		name          string
		jobs, outputs jobs
		isLettered    bool
		notes         []history.Note
		broken        []string
		count         string
	}{
		{name: "one", jobs: jobs{first}, outputs: jobs{first}, count: "transactional records with exactly one output"},
		{name: "one, and the answer lost", jobs: jobs{unsure}, outputs: jobs{unsure}},
		{name: "one after an abort", jobs: jobs{aborted, again}, outputs: jobs{again}},
		{name: "one after a time-out", jobs: jobs{unsure, again}, outputs: jobs{again}},
		{name: "a dead letter", jobs: jobs{aborted}, isLettered: true, count: "transactional records with only a dead letter"},

		{name: "none", jobs: jobs{unsure}, broken: []string{noOutput}},
		{name: "none, though committed", jobs: jobs{first}, broken: []string{lostWrite, noOutput}},
		{name: "a loss excuses no missing one", jobs: jobs{unsure}, notes: loss(5, 20, 21, nil), broken: []string{noOutput}},
		{name: "of an aborted transaction", jobs: jobs{aborted, again}, outputs: jobs{aborted, again}, broken: []string{abortedOutput}},
		{name: "of no delivery", jobs: jobs{first}, outputs: jobs{first, again}, broken: []string{abortedOutput}},

		{name: "two", jobs: jobs{unsure, again}, outputs: jobs{unsure, again}, broken: []string{secondOutput}},
		{name: "two, by a worker that lost its lane", jobs: jobs{first, accept("b", 0, 5, 31, 32)}, outputs: jobs{first, again}, broken: []string{secondOutput}},
		{name: "two of one batch", jobs: jobs{first}, outputs: jobs{first, first}, notes: loss(5, 20, 21, nil), broken: []string{secondOutput}},
		{name: "two around a rollback", jobs: jobs{first, again}, outputs: jobs{first, again}, notes: loss(5, 20, 21, nil), count: "second outputs after a loss"},
		{name: "two around a wipe", jobs: jobs{unsure, again}, outputs: jobs{unsure, again}, notes: loss(0, 20, 21, floors(0))},
		{name: "two, below the mirror", jobs: jobs{unsure, again}, outputs: jobs{unsure, again}, notes: loss(0, 20, 21, floors(1)), broken: []string{secondOutput}},
		{name: "two after a loss", jobs: jobs{unsure, again}, outputs: jobs{unsure, again}, notes: loss(1, 8, 9, nil), broken: []string{secondOutput}},
		{name: "two before a loss", jobs: jobs{unsure, again}, outputs: jobs{unsure, again}, notes: loss(5, 40, 41, nil), broken: []string{secondOutput}},
		{name: "three around one loss", jobs: jobs{unsure, accept("b", 0, 30, 31, 0), third}, outputs: jobs{unsure, again, third}, notes: loss(5, 20, 21, nil), broken: []string{secondOutput}},

		{name: "and a dead letter", jobs: jobs{aborted, again}, outputs: jobs{again}, isLettered: true, broken: []string{outputAndLetter}},
		{name: "and a dead letter, with nothing after the loss", jobs: jobs{first}, outputs: jobs{first}, isLettered: true, notes: loss(5, 20, 21, nil), broken: []string{outputAndLetter}},
		{name: "a loss, and then a dead letter", jobs: jobs{first, abortedAgain}, outputs: jobs{first}, isLettered: true, notes: loss(5, 20, 21, nil), count: "outputs beside a dead letter after a loss"},
		{name: "a dead letter, and then a loss", jobs: jobs{aborted, again}, outputs: jobs{again}, isLettered: true, notes: loss(5, 20, 21, nil)},
	}
	for _, c := range cases {
		t.Run(c.name, func(t *testing.T) {
			p := newPlant(t)
			p.queue = history.TransactionalQueue
			p.event(history.Logged, 0)
			if c.isLettered {
				p.event(history.Lettered, 0)
			}
			p.work(c.jobs...)
			p.output(c.outputs...)
			for _, note := range c.notes {
				p.note(note)
			}
			r := p.check(c.broken...)
			if r.Counts["transactional records"] != 1 || c.count != "" && r.Counts[c.count] != 1 {
				t.Error(r.Counts)
			}
		})
	}
}

func TestAnAbortedInputMustHaveNoOutput(t *testing.T) {
	p := newPlant(t)
	p.queue = history.TransactionalQueue
	p.event(history.Aborted, 0)
	p.output(accept("a", 0, 10, 11, 12))
	p.check(abortedDelivered)
}

// The first transaction is confirmed at 12, and its worker's next at 16.
func TestATransactionsAckIsStoredBeforeTheNextCommits(t *testing.T) {
	jobs := []job{accept("a", 0, 10, 11, 12), accept("a", 1, 10, 15, 16), accept("b", 0, 30, 31, 32)}
	for snapshot, broken := range map[int64][]string{13: nil, 17: {ackCameBack, secondOutput}} {
		p := newPlant(t)
		p.queue = history.TransactionalQueue
		p.event(history.Logged, 0, 1)
		p.work(jobs...)
		p.output(jobs...)
		p.note(loss(snapshot, 20, 21, nil)[0])
		p.check(broken...)
	}
}
