package main

// The promise to a transactional worker: each input has one committed output or a dead letter. A
// second of either needs a loss of the store that can have taken the ack of the first.

import (
	"cmp"
	"slices"

	"holdfast/tools/faults/history"
)

// readOutputs needs all deliveries to have been read.
func (run *run) readOutputs(event history.Event) {
	if event.Kind != history.Output {
		return
	}
	for _, entry := range event.Entries {
		record := run.find("the output topic", event, entry)
		if record == nil {
			continue
		}
		i := record.delivery
		for i != 0 && run.batches[run.deliveries[i].batch].at != event.At {
			i = run.deliveries[i].next
		}
		where := place{event.Queue, entry.Partition, entry.Offset}
		switch d := &run.deliveries[i]; {
		case i == 0 || d.verdict != history.Accept:
			run.violate(abortedOutput, "%s, from the batch of %s", where, seconds(event.At))
		case d.hasOutput:
			run.violate(secondOutput, "%s, twice from the batch of %s", where, seconds(event.At))
		default:
			d.hasOutput = true
		}
	}
}

func (run *run) checkOutputs() {
	var made []handling
	inputs, once := 0, 0
	run.eachRecord(history.TransactionalQueue, func(where place, record record, handlings []handling) {
		inputs++
		made = made[:0]
		for _, h := range handlings {
			if h.hasOutput {
				made = append(made, h)
			} else if h.isSettled() {
				run.violate(lostWrite, "the output of %s by %v", where, h)
			}
		}
		slices.SortFunc(made, func(a, b handling) int { return cmp.Compare(a.at, b.at) })
		for i := 1; i < len(made); i++ {
			if run.mayLoseAck(where, made[i-1], made[i]) || run.mayLoseAck(where, made[i], made[i-1]) {
				run.Counts["second outputs after a loss"]++
			} else {
				run.violate(secondOutput, "%s: %v, then %v", where, made[i-1], made[i])
			}
		}
		switch {
		case len(made) == 0 && record.isLettered:
			run.Counts["transactional records with only a dead letter"]++
		case len(made) == 0:
			run.violate(noOutput, "%s, delivered to %v", where, handlings)
		case record.isLettered && run.mayBeSettledAgain(where, handlings):
			run.Counts["outputs beside a dead letter after a loss"]++
		case record.isLettered:
			run.violate(outputAndLetter, "%s: %v", where, handlings)
		case len(made) == 1:
			once++
		}
	})
	run.Counts["transactional records"], run.Counts["transactional records with exactly one output"] = inputs, once
}

// mayLoseAck says whether the store can have lost the ack of one delivery before the other was had.
// A worker that never learned of its commit may have made it at any time until then.
func (run *run) mayLoseAck(where place, ack, other handling) bool {
	latest := max(ack.at, other.at)
	if ack.confirmed != 0 {
		latest = ack.storedBy(where)
	}
	return run.mayBeLost(where, ack.at, latest, other.at)
}

// mayBeSettledAgain says whether a loss can lie between a delivery with an output and one without,
// which may be the one that ended in the dead letter.
func (run *run) mayBeSettledAgain(where place, handlings []handling) bool {
	for _, a := range handlings {
		for _, b := range handlings {
			if a.hasOutput && !b.hasOutput && (run.mayLoseAck(where, a, b) || run.mayLoseAck(where, b, a)) {
				return true
			}
		}
	}
	return false
}
