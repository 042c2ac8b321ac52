package main

// The promise to an acks=0 producer: what reached holdfast is in the log, with first copies in the
// order of its connection, unless holdfast was killed while it still kept that. A record has reached
// holdfast if a later probe on its connection got a response, or a later record is in the log.

import (
	"math"
	"strings"

	"holdfast/tools/faults/history"
)

// connection is the journal of one connection, which is named PROCESS.LIFE.connection-N@HOST.
type connection struct {
	name    string
	opened  int64 // holdfast had accepted it by then
	writes  []write
	ends    []int // of each Carried event, in writes
	reached int   // how many of writes
}

type write struct {
	history.Entry
	reachedBy int64 // when a probe showed it
}

func (run *run) readCarried(c *connection, event history.Event) {
	if len(c.writes) == 0 {
		c.opened = event.At
		run.connections = append(run.connections, c)
	}
	for _, entry := range event.Entries {
		c.writes = append(c.writes, write{entry, math.MaxInt64})
		if run.carried.has(entry.ID) {
			run.carriedAgain.add(entry.ID)
		}
		run.carried.add(entry.ID)
	}
	c.ends = append(c.ends, len(c.writes))
}

func (c *connection) readReached(event history.Event) {
	for ; c.reached < c.ends[event.Batch-1]; c.reached++ {
		c.writes[c.reached].reachedBy = event.At
	}
}

// mayDieSince gives the time since which holdfast may have kept what it then took to its death. It
// gives false if the process that had the connection was not killed.
func (run *run) mayDieSince(c *connection) (since int64, isKilled bool) {
	_, host, _ := strings.Cut(c.name, "@")
	var end history.Note
	for _, note := range run.notes["ended"] {
		if note.Subject == host && note.At >= c.opened && (end.At == 0 || note.At < end.At) {
			end = note
		}
	}
	for _, note := range run.notes["emptied"] {
		if note.Subject == host && note.At < end.At {
			since = max(since, note.Since)
		}
	}
	return since, end.What == "kill" || end.What == "drain timeout"
}

func (run *run) firstCopies() map[history.ID]place {
	first := map[history.ID]place{}
	for queue := range history.Queues {
		run.eachRecord(queue, func(where place, record record, _ []handling) {
			if run.carried.has(record.id) {
				if _, ok := first[record.id]; !ok {
					first[record.id] = where
				}
			}
		})
	}
	return first
}

func (run *run) checkAcks0() {
	first := run.firstCopies()
	for _, c := range run.connections {
		since, isKilled := run.mayDieSince(c)
		// Backwards, this is the next record of each partition that is in the log.
		var next [len(history.Queues)][history.Partitions]*place
		for i := len(c.writes) - 1; i >= 0; i-- {
			w := c.writes[i]
			later := &next[w.ID.Queue()][w.Partition]
			where, isLogged := first[w.ID]
			switch {
			case isLogged && run.carriedAgain.has(w.ID): // either connection's copy may be the first
			case isLogged:
				c.reached = max(c.reached, i+1) // holdfast has read up to here
				if *later != nil && (*later).offset < where.offset {
					run.violate(acks0Order, "%s of %s was sent before %s", where, c.name, *later)
				}
				*later = &where
			case i >= c.reached:
			case isKilled && w.reachedBy >= since && *later == nil:
				run.Counts["acks=0 writes that died with holdfast"]++
			default:
				run.violate(lostAcks0, "%x of %s, opened at %s", w.ID, c.name, seconds(c.opened))
			}
		}
		run.Counts["acks=0 writes that reached holdfast"] += c.reached
	}
}
