package main

import (
	"cmp"
	"errors"
	"fmt"
	"math"
	"path/filepath"
	"strings"

	"holdfast/tools/faults/history"
)

// place is a record of a queue. A producer without idempotence may put one id in several places.
type place struct {
	queue     int
	partition int32
	offset    int64
}

func (p place) String() string {
	return fmt.Sprintf("%s/%d@%d", history.Queues[p.queue], p.partition, p.offset)
}

type record struct {
	id         history.ID
	delivery   int32 // the last of a list in run.deliveries, or 0
	isLogged   bool
	isLettered bool
}

type batch struct {
	worker        string
	asked, at     int64
	confirmed     [history.Partitions]int64 // or 0
	nextConfirmed int64                     // when its worker next had a batch confirmed, or 0
}

type delivery struct {
	batch       int32
	next        int32
	verdict     history.Verdict
	isTentative bool
	hasOutput   bool
}

// idSet has a flag for each record of each producer's life.
type idSet map[uint32][]bool

func (s idSet) has(id history.ID) bool {
	flags := s[uint32(id>>32)]
	return int(uint32(id)) < len(flags) && flags[uint32(id)]
}

func (s idSet) add(id history.ID) {
	flags := s[uint32(id>>32)]
	if int(uint32(id)) >= len(flags) {
		flags = append(flags, make([]bool, int(uint32(id))+4096-len(flags))...)
		s[uint32(id>>32)] = flags
	}
	flags[uint32(id)] = true
}

type run struct {
	*report
	notes         map[string][]history.Note
	logs          [len(history.Queues)][history.Partitions][]record // by offset
	logged        idSet
	aborted       idSet
	carried       idSet
	carriedAgain  idSet
	delays        map[history.ID]delay
	connections   []*connection
	batches       []batch
	deliveries    []delivery
	confirmations [len(history.Queues)][]int64
}

// readRun already judges what needs no more than the final log.
func readRun(folder string, r *report) (*run, error) {
	notes, err := history.ReadNotes(folder)
	if err != nil {
		return nil, err
	}
	if len(notes["drained"]) != 1 || notes["drained"][0].Floors == nil {
		return nil, errors.New(folder + " is not the history of a run that has ended")
	}
	run := &run{report: r, notes: notes, logged: idSet{}, aborted: idSet{}, carried: idSet{}, carriedAgain: idSet{},
		delays: map[history.ID]delay{}, deliveries: make([]delivery, 1)}
	paths, _ := filepath.Glob(filepath.Join(folder, "*.journal"))
	for _, path := range paths {
		if err := history.ReadJournal(path, run.readLog); err != nil {
			return nil, err
		}
	}
	for _, path := range paths {
		name, firstBatch := strings.TrimSuffix(filepath.Base(path), ".journal"), len(run.batches)
		connection, lastConfirmed := &connection{name: name}, -1
		err := history.ReadJournal(path, func(event history.Event) {
			switch event.Kind {
			case history.Sent, history.Acked:
				run.readWrites(name, event)
			case history.Carried:
				run.readCarried(connection, event)
			case history.Reached:
				connection.readReached(event)
			case history.Worked:
				run.readBatch(name, event)
			case history.Confirmed:
				run.readConfirmation(&run.batches[firstBatch+event.Batch], event)
				if lastConfirmed >= 0 {
					run.batches[lastConfirmed].nextConfirmed = event.At
				}
				lastConfirmed = firstBatch + event.Batch
			case history.Delayed:
				run.readDelays(event)
			case history.Lettered:
				run.readLetters(event)
			}
		})
		if err != nil {
			return nil, err
		}
	}
	for _, path := range paths {
		if err := history.ReadJournal(path, run.readOutputs); err != nil {
			return nil, err
		}
	}
	return run, nil
}

func (run *run) readLog(event history.Event) {
	switch event.Kind {
	case history.Aborted:
		run.Counts["aborted records"] += len(event.Entries)
		for _, entry := range event.Entries {
			run.aborted.add(entry.ID)
		}
	case history.Logged:
		run.Counts["records"] += len(event.Entries)
		for _, entry := range event.Entries {
			log := &run.logs[event.Queue][entry.Partition]
			for int64(len(*log)) <= entry.Offset {
				*log = append(*log, record{})
			}
			(*log)[entry.Offset] = record{id: entry.ID, isLogged: true}
			if run.logged.has(entry.ID) {
				run.Counts["records that a producer wrote again"]++
			}
			run.logged.add(entry.ID)
		}
	}
}

// A producer's journal is named PROCESS.LIFE.CLIENT.
func (run *run) readWrites(journal string, event history.Event) {
	producer := journal[:strings.Index(journal, ".")] + " " + journal[strings.LastIndex(journal, ".")+1:]
	missing := 0
	for _, entry := range event.Entries {
		if !run.logged.has(entry.ID) {
			missing++
			if event.Kind == history.Acked {
				run.violate(lostWrite, "%x of %s, at %s", entry.ID, journal, seconds(event.At))
			}
		}
	}
	run.Counts["written: "+producer] += len(event.Entries)
	run.Counts["lost: "+producer] += missing
}

// find gives the record that an entry claims to be, or reports that the log has no such one.
func (run *run) find(source string, event history.Event, entry history.Entry) *record {
	where, log := place{event.Queue, entry.Partition, entry.Offset}, run.logs[event.Queue][entry.Partition]
	if run.aborted.has(entry.ID) {
		run.violate(abortedDelivered, "%s to %s, at %s", where, source, seconds(event.At))
	} else if entry.Offset >= int64(len(log)) || !log[entry.Offset].isLogged || log[entry.Offset].id != entry.ID {
		run.violate(notInLog, "%x as %s to %s, at %s", entry.ID, where, source, seconds(event.At))
	} else {
		return &log[entry.Offset]
	}
	return nil
}

func (run *run) readBatch(worker string, event history.Event) {
	run.batches = append(run.batches, batch{worker: worker, asked: event.Asked, at: event.At})
	run.Counts["deliveries"] += len(event.Entries)
	for i, entry := range event.Entries {
		if record := run.find(worker, event, entry); record != nil {
			isTentative := event.EndsTentatively && i == len(event.Entries)-1 && entry.Verdict == history.Accept
			run.deliveries = append(run.deliveries, delivery{int32(len(run.batches) - 1), record.delivery, entry.Verdict, isTentative, false})
			record.delivery = int32(len(run.deliveries) - 1)
		}
	}
}

func (run *run) readConfirmation(b *batch, event history.Event) {
	for _, entry := range event.Entries {
		b.confirmed[entry.Partition] = event.At
	}
	run.confirmations[event.Queue] = append(run.confirmations[event.Queue], event.At)
}

func (run *run) readLetters(event history.Event) {
	for _, entry := range event.Entries {
		if record := run.find("the dead-letter topic", event, entry); record != nil {
			if record.isLettered {
				run.Counts["dead letters written again"]++
			}
			record.isLettered = true
		}
	}
}

// handling is one delivery of a record, and what came of it.
type handling struct {
	*batch
	verdict     history.Verdict
	confirmed   int64
	isTentative bool
	hasOutput   bool
}

// isFinal says whether the worker asked never to see the record again.
func (h handling) isFinal() bool { return h.verdict != history.Release }

func (h handling) isSettled() bool { return h.isFinal() && h.confirmed != 0 }

// lease is the one that the rig sets.
const lease = 2_000_000

// mayBeLate says whether this is an accept that may have come after its lease, and so still counts.
func (h handling) mayBeLate() bool {
	return h.verdict == history.Accept && h.confirmed-h.asked >= lease
}

// storedBy bounds when the store took a confirmed ack. Kafka confirms a transaction, and holdfast
// learns of that later, but before it lets the worker commit another.
func (h handling) storedBy(where place) int64 {
	if where.queue != history.TransactionalQueue {
		return h.confirmed
	}
	return cmp.Or(h.nextConfirmed, math.MaxInt64)
}

func (h handling) String() string {
	return fmt.Sprintf("%s (asked %s, had %s, confirmed %s)", h.worker, seconds(h.asked), seconds(h.at), seconds(h.confirmed))
}

// handlings reuses `room`.
func (run *run) handlings(where place, room []handling) []handling {
	room = room[:0]
	for i := run.logs[where.queue][where.partition][where.offset].delivery; i != 0; i = run.deliveries[i].next {
		d := run.deliveries[i]
		b := &run.batches[d.batch]
		room = append(room, handling{b, d.verdict, b.confirmed[where.partition], d.isTentative, d.hasOutput})
	}
	return room
}

// eachRecord goes through a queue's partitions in log order.
func (run *run) eachRecord(queue int, visit func(place, record, []handling)) {
	var room []handling
	for partition, log := range run.logs[queue] {
		for offset, record := range log {
			if where := (place{queue, int32(partition), int64(offset)}); record.isLogged {
				room = run.handlings(where, room)
				visit(where, record, room)
			}
		}
	}
}
