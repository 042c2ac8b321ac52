package main

import (
	"maps"
	"os"
	"path/filepath"
	"slices"
	"testing"

	"holdfast/tools/faults/history"
)

const ordered = history.OrderedQueue

// plant writes a small history of partition 0 of the ordered queue. The record at offset n has the
// id n, so 0 to 2 share a key, and 3 has another.
type plant struct {
	*testing.T
	folder   string
	journals map[string]history.Journal
	batches  map[string]int
	floor    int64
	queue    int
}

func (p *plant) must(err error) {
	if err != nil {
		p.Fatal(err)
	}
}

func (p *plant) write(journal string, event history.Event) {
	if _, ok := p.journals[journal]; !ok {
		created, err := history.CreateJournal(p.folder, journal)
		p.must(err)
		p.journals[journal] = created
	}
	event.Queue = p.queue
	p.must(p.journals[journal].Write(event))
}

func (p *plant) note(note history.Note) { p.must(history.WriteNote(p.folder, "rig", note)) }

func (p *plant) event(kind history.Kind, offsets ...int64) {
	event := history.Event{Kind: kind}
	for _, offset := range offsets {
		event.Entries = append(event.Entries, history.Entry{Offset: offset, ID: history.ID(offset)})
		if kind == history.Logged {
			p.floor = offset + 1
		}
	}
	p.write("producer.1.acks-1", event)
}

// job is one delivery: asked for, had, and confirmed unless that is 0.
type job struct {
	worker                string
	offset                int64
	asked, had, confirmed int64
	verdict               history.Verdict
	endsTentatively       bool
}

func (p *plant) work(jobs ...job) {
	for _, j := range jobs {
		entries := []history.Entry{{Offset: j.offset, ID: history.ID(j.offset), Verdict: j.verdict}}
		p.write(j.worker, history.Event{Kind: history.Worked, At: j.had, Asked: j.asked, EndsTentatively: j.endsTentatively, Entries: entries})
		if j.confirmed != 0 {
			p.write(j.worker, history.Event{Kind: history.Confirmed, At: j.confirmed, Batch: p.batches[j.worker], Entries: entries})
		}
		p.batches[j.worker]++
	}
}

func floors(offset int64) *history.Floors {
	return &history.Floors{ordered: {offset}, history.TransactionalQueue: {offset}}
}

func newPlant(t *testing.T) *plant {
	return &plant{T: t, queue: ordered, folder: t.TempDir(), journals: map[string]history.Journal{}, batches: map[string]int{}}
}

func (p *plant) check(broken ...string) *report {
	p.Helper()
	var drained history.Floors
	drained[p.queue][0] = p.floor
	p.note(history.Note{Kind: "drained", Floors: &drained})
	r, err := check(p.folder)
	p.must(err)
	if found := slices.Sorted(maps.Keys(r.Violations)); !slices.Equal(found, broken) {
		p.Errorf("found %q, not %q", found, broken)
	}
	return r
}

func accept(worker string, offset, asked, had, confirmed int64) job {
	return job{worker: worker, offset: offset, asked: asked, had: had, confirmed: confirmed}
}

func failing(j job, verdict history.Verdict) job {
	j.verdict = verdict
	return j
}

func loss(since, at, until int64, floors *history.Floors) []history.Note {
	return []history.Note{{Kind: "loss", Since: since, At: at, Until: until, Floors: floors}}
}

func TestDeliveries(t *testing.T) {
	first, again := accept("a", 0, 10, 11, 12), accept("b", 0, 30, 31, 32)
	tentative := first
	tentative.endsTentatively = true
	cases := []struct {
		name     string
		log      []int64
		jobs     []job
		lettered []int64
		notes    []history.Note
		broken   string
	}{
		{name: "accepted", log: []int64{0}, jobs: []job{first}},
		{name: "accepted, and the answer lost", log: []int64{0}, jobs: []job{accept("a", 0, 10, 11, 0)}},
		{name: "never delivered", log: []int64{0}, broken: acceptedUnworked},
		{name: "only released", log: []int64{0}, jobs: []job{failing(first, history.Release)}, broken: acceptedUnworked},
		{name: "rejected, and no letter", log: []int64{0}, jobs: []job{failing(first, history.Reject)}, broken: acceptedUnworked},
		{name: "rejected", log: []int64{0}, jobs: []job{failing(first, history.Reject)}, lettered: []int64{0}},
		{name: "released, then accepted", log: []int64{0}, jobs: []job{failing(first, history.Release), again}},
		{name: "delivered, and not in the log", jobs: []job{first}, broken: notInLog},
		{name: "lettered, and not in the log", lettered: []int64{0}, broken: notInLog},

		{name: "back after no confirmation", log: []int64{0}, jobs: []job{accept("a", 0, 10, 11, 0), again}},
		{name: "back after a confirmation", log: []int64{0}, jobs: []job{first, accept("b", 0, 30, 31, 0)}, broken: ackCameBack},
		{name: "back after a reject", log: []int64{0}, jobs: []job{failing(first, history.Reject), again}, broken: ackCameBack},
		{name: "found by a worker that was paused", log: []int64{0}, jobs: []job{first, accept("b", 0, 5, 31, 0)}},
		{name: "accepted late by that worker", log: []int64{0}, jobs: []job{first, accept("b", 0, 5, 31, 32)}},
		{name: "back after a tentative accept", log: []int64{0}, jobs: []job{tentative, again}},
		{name: "back after a final one too", log: []int64{0}, jobs: []job{tentative, again, accept("a", 0, 50, 51, 0)}, broken: ackCameBack},
		{name: "back after a reject in its place", log: []int64{0}, jobs: []job{failing(tentative, history.Reject), again}, broken: ackCameBack},

		{name: "rolled back", log: []int64{0}, jobs: []job{first, again}, notes: loss(5, 20, 21, nil)},
		{name: "confirmed before the snapshot", log: []int64{0}, jobs: []job{first, again}, notes: loss(13, 20, 21, nil), broken: ackCameBack},
		{name: "acked after the rollback", log: []int64{0}, jobs: []job{first, again}, notes: loss(1, 8, 9, nil), broken: ackCameBack},
		{name: "back before the rollback", log: []int64{0}, jobs: []job{first, again}, notes: loss(5, 40, 41, nil), broken: ackCameBack},
		{name: "back twice after one rollback", log: []int64{0}, jobs: []job{first, again, accept("a", 0, 50, 51, 0)}, notes: loss(5, 20, 21, nil), broken: ackCameBack},
		{name: "wiped", log: []int64{0}, jobs: []job{first, again}, notes: loss(0, 20, 21, floors(0))},
		{name: "wiped, but below the mirror", log: []int64{0}, jobs: []job{first, again}, notes: loss(0, 20, 21, floors(1)), broken: ackCameBack},

		{name: "a key in order", log: []int64{0, 1}, jobs: []job{first, accept("b", 1, 5, 12, 13)}},
		{name: "two keys in any order", log: []int64{0, 3}, jobs: []job{first, accept("b", 3, 1, 2, 3)}},
		{name: "a key out of order", log: []int64{0, 1}, jobs: []job{first, accept("b", 1, 1, 2, 3)}, broken: keyOrder},
		{name: "two of a key at once", log: []int64{0, 1}, jobs: []job{first, accept("a", 1, 10, 11, 12)}, broken: keyOrder},
		{name: "past a released record", log: []int64{0, 1}, jobs: []job{failing(first, history.Release), accept("a", 1, 20, 21, 22), again}, broken: keyOrder},
		{name: "past a dead letter", log: []int64{0, 1}, jobs: []job{failing(first, history.Release), accept("a", 1, 20, 21, 22)}, lettered: []int64{0}},
		{name: "a key goes back", log: []int64{0, 1}, jobs: []job{accept("a", 0, 10, 11, 0), accept("a", 1, 20, 21, 0), again}, broken: keyOrder},
		{name: "a key goes back with the store", log: []int64{0, 1}, jobs: []job{first, accept("a", 1, 20, 21, 0), again}, notes: loss(5, 25, 26, nil)},
		{name: "a loss excuses no skipping", log: []int64{0, 1}, jobs: []job{again, accept("a", 1, 20, 21, 0)}, notes: loss(5, 15, 40, nil), broken: keyOrder},
	}
	for _, c := range cases {
		t.Run(c.name, func(t *testing.T) {
			p := newPlant(t)
			p.event(history.Logged, c.log...)
			p.event(history.Lettered, c.lettered...)
			p.work(c.jobs...)
			for _, note := range c.notes {
				p.note(note)
			}
			p.check(slices.DeleteFunc([]string{c.broken}, func(kind string) bool { return kind == "" })...)
		})
	}
}

func TestShareConsumersNeverHaveOneRecordConfirmedTwice(t *testing.T) {
	for _, second := range []job{accept("b", 0, 5, 31, 32), accept("b", 0, 10, 11, 12)} {
		p := newPlant(t)
		p.queue = history.ShareQueue
		p.event(history.Logged, 0)
		p.work(accept("a", 0, 10, 11, 12), second)
		p.check(ackCameBack)
	}
}

func TestOnlyAnAcceptAfterItsLeaseMayBeConfirmedToo(t *testing.T) {
	late := accept("b", 0, 5, 6, 5+lease)
	for second, broken := range map[job][]string{
		late:                             nil,
		accept("b", 0, 6, 7, 5+lease):    {ackCameBack},
		failing(late, history.Reject):    {ackCameBack},
		accept("b", 0, 30, 31, 30+lease): {ackCameBack},
	} {
		p := newPlant(t)
		p.queue = history.ShareQueue
		p.event(history.Logged, 0)
		p.work(accept("a", 0, 10, 11, 12), second)
		p.check(broken...)
	}
}

func TestOnlyAcknowledgedWritesMustBeInTheLog(t *testing.T) {
	p := newPlant(t)
	p.event(history.Sent, 0)
	p.check()
	p = newPlant(t)
	p.event(history.Logged, 0)
	p.work(accept("a", 0, 10, 11, 12))
	p.event(history.Acked, 0, 1, 2)
	if r := p.check(lostWrite); r.Counts["lost: producer acks-1"] != 2 || r.Counts["written: producer acks-1"] != 3 {
		t.Error(r.Counts)
	}
}

func TestAQueueMustDrain(t *testing.T) {
	p := newPlant(t)
	p.event(history.Logged, 0)
	p.work(accept("a", 0, 10, 11, 12))
	p.floor = 0
	p.check(unfinished)
}

func TestAnAbortedRecordMustNotBeDelivered(t *testing.T) {
	p := newPlant(t)
	p.event(history.Aborted, 0)
	p.work(accept("a", 0, 10, 11, 12))
	p.check(abortedDelivered)
}

func TestADeliveryMustBeTheRecordAtItsOffset(t *testing.T) {
	p := newPlant(t)
	p.event(history.Logged, 0)
	p.work(accept("a", 0, 10, 11, 12))
	p.write("b", history.Event{Kind: history.Worked, Entries: []history.Entry{{Offset: 0, ID: 7}}})
	p.check(notInLog)
}

func TestChanges(t *testing.T) {
	attempt := func(subject, outcome string) history.Note {
		return history.Note{Kind: "attempt", Subject: subject, Value: outcome, At: 50}
	}
	fact := func(kind, subject, value string) history.Note {
		return history.Note{Kind: kind, Subject: subject, What: "setting", Value: value}
	}
	cases := map[string]struct {
		notes    []history.Note
		isBroken bool
	}{
		"refused":                 {[]history.Note{attempt("t", "refused"), fact("before", "t", "1"), fact("after", "t", "1")}, false},
		"passed":                  {[]history.Note{attempt("t", "passed")}, true},
		"failed, but made":        {[]history.Note{attempt("t", "failed"), fact("before", "t", "1"), fact("after", "t", "2")}, true},
		"gone":                    {[]history.Note{fact("before", "t", "1")}, true},
		"passed after a wipe":     {append(loss(0, 30, 31, nil), attempt("t", "passed")), true},
		"re-created":              {[]history.Note{fact("after", "old", "1")}, true},
		"re-created after a wipe": {append(loss(0, 30, 31, nil), fact("after", "old", "1")), true},
	}
	for name, c := range cases {
		t.Run(name, func(t *testing.T) {
			p := newPlant(t)
			for _, note := range c.notes {
				p.note(note)
			}
			if c.isBroken {
				p.check(forbiddenChange)
			} else {
				p.check()
			}
		})
	}
}

func TestWhatTheRigSawFailIsAViolation(t *testing.T) {
	p := newPlant(t)
	p.note(history.Note{Kind: "failure", What: "holdfast-1 exited"})
	p.check(rigFailure)
}

func TestADamagedRecordIsAViolation(t *testing.T) {
	p := newPlant(t)
	p.note(history.Note{Kind: "damaged", Subject: "run-lanes/0@0"})
	p.check(damaged)
}

func TestDuplicatesAndOutagesAreMeasured(t *testing.T) {
	p := newPlant(t)
	p.event(history.Logged, 0, 3, 6, 9)
	p.work(accept("a", 0, 1, 2, 900_000), accept("a", 3, 1, 2, 0), accept("a", 3, 3, 4, 1_100_000),
		accept("a", 6, 1, 2, 3_600_000), accept("a", 9, 1, 2, 9_000_000))
	p.note(history.Note{Kind: "outage", What: "kill", At: 1_000_000, Until: 3_500_000, Queues: []int{ordered}})
	if r := p.check(); r.Counts["duplicates"] != 1 || !slices.Equal(r.Outages["kill"], []float64{2.5}) {
		t.Error(r.Counts, r.Outages)
	}
}

func TestAnEventThatAKillCutShortIsLeftOut(t *testing.T) {
	p := newPlant(t)
	p.event(history.Sent, 0)
	p.event(history.Acked, 1)
	path := filepath.Join(p.folder, "producer.1.acks-1.journal")
	info, err := os.Stat(path)
	p.must(err)
	p.must(os.Truncate(path, info.Size()-1))
	if r := p.check(); r.Counts["written: producer acks-1"] != 1 {
		t.Error(r.Counts)
	}
}

func TestARunThatDidNotEndGetsNoVerdict(t *testing.T) {
	if _, err := check(t.TempDir()); err == nil {
		t.Error("an empty folder passed")
	}
}
