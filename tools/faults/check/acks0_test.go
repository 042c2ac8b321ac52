package main

import (
	"slices"
	"testing"

	"holdfast/tools/faults/history"
)

func (p *plant) carry(journal string, at int64, ids ...history.ID) {
	event := history.Event{Kind: history.Carried, At: at}
	for _, id := range ids {
		event.Entries = append(event.Entries, history.Entry{ID: id})
	}
	p.write(journal, event)
}

// logAndAccept puts these records in the log, and leaves the other promises nothing to report.
func (p *plant) logAndAccept(ids ...history.ID) {
	for offset, id := range ids {
		entries, at := []history.Entry{{Offset: int64(offset), ID: id}}, int64(10*offset)
		p.write("survey.1.logs", history.Event{Kind: history.Logged, Entries: entries})
		p.write("worker", history.Event{Kind: history.Worked, Asked: at + 1, At: at + 2, Entries: entries})
		p.floor++
	}
}

func ended(how, host string, at int64) history.Note {
	return history.Note{Kind: "ended", What: how, Subject: host, At: at}
}

func emptied(host string, since, at int64) history.Note {
	return history.Note{Kind: "emptied", Subject: host, Since: since, At: at}
}

// One connection carries a and b at 10, which are seen to have reached holdfast at 20, and then c and d.
func TestAcks0(t *testing.T) {
	const a, b, c, d = 60, 63, 66, 72
	const one, other = "producer.1.connection-1@10.0.0.4", "producer.1.connection-2@10.0.0.5"
	type ids = []history.ID
	type notes = []history.Note
	kill := ended("kill", "10.0.0.4", 50)
	cases := []struct {
		name      string
		log       ids
		elsewhere ids
		notes     notes
		broken    string
		died      int
	}{
		{name: "all there", log: ids{a, b, c}},
		{name: "written again", log: ids{a, b, a, b, c, a}},
		{name: "not known to have reached it", log: ids{a, b}},
		{name: "lost", log: ids{a}, broken: lostAcks0},
		{name: "lost, between others", log: ids{a, c}, broken: lostAcks0},
		{name: "lost, and shown by no probe but by a later one", log: ids{a, b, d}, broken: lostAcks0},

		{name: "killed", log: ids{a}, notes: notes{kill}, died: 1},
		{name: "out of time to drain", notes: notes{ended("drain timeout", "10.0.0.4", 50)}, died: 2},
		{name: "stopped", log: ids{a}, notes: notes{ended("stop", "10.0.0.4", 50)}, broken: lostAcks0},
		{name: "another killed", log: ids{a}, notes: notes{ended("kill", "10.0.0.5", 50)}, broken: lostAcks0},
		{name: "killed in the life before", log: ids{a}, notes: notes{ended("kill", "10.0.0.4", 5)}, broken: lostAcks0},
		{name: "killed in the next life", log: ids{a}, notes: notes{kill, ended("stop", "10.0.0.4", 40)}, broken: lostAcks0},
		{name: "killed after it wrote a later one", log: ids{b}, notes: notes{kill}, broken: lostAcks0},
		{name: "killed after it kept nothing", log: ids{a}, notes: notes{kill, emptied("10.0.0.4", 25, 26)}, broken: lostAcks0},
		{name: "kept nothing, perhaps before", log: ids{a}, notes: notes{kill, emptied("10.0.0.4", 15, 26)}, died: 1},
		{name: "kept nothing in the next life", log: ids{a}, notes: notes{kill, emptied("10.0.0.4", 49, 60)}, died: 1},
		{name: "another kept nothing", log: ids{a}, notes: notes{kill, emptied("10.0.0.5", 25, 26)}, died: 1},

		{name: "out of order", log: ids{b, a}, broken: acks0Order},
		{name: "only second copies in order", log: ids{b, a, b}, broken: acks0Order},
		{name: "a kill excuses no disorder", log: ids{a, c, b}, notes: notes{kill}, broken: acks0Order},
		{name: "overtaken by another connection", log: ids{69, a, b}, elsewhere: ids{69}},
		{name: "sent again on another connection", log: ids{b, a}, elsewhere: ids{b}},
	}
	for _, each := range cases {
		t.Run(each.name, func(t *testing.T) {
			p := newPlant(t)
			p.carry(one, 10, a, b)
			p.carry(one, 15, c, d)
			p.write(one, history.Event{Kind: history.Reached, At: 20, Batch: 1})
			if each.elsewhere != nil {
				p.carry(other, 30, each.elsewhere...)
			}
			p.logAndAccept(each.log...)
			for _, note := range each.notes {
				p.note(note)
			}
			r := p.check(slices.DeleteFunc([]string{each.broken}, func(kind string) bool { return kind == "" })...)
			if r.Counts["acks=0 writes that reached holdfast"] < 2 || r.Counts["acks=0 writes that died with holdfast"] != each.died {
				t.Error(r.Counts)
			}
		})
	}
}
