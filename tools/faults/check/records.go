package main

import (
	"math"

	"holdfast/tools/faults/history"
)

func (run *run) checkRecords() {
	floors := run.notes["drained"][0].Floors
	var confirmed, excusable int
	for queue := range history.Queues {
		before := confirmed
		run.eachRecord(queue, func(where place, record record, handlings []handling) {
			var verdicts [history.Reject + 1]int
			for _, h := range handlings {
				verdicts[h.verdict]++
				if h.isSettled() {
					confirmed++
					if run.mayBeLost(where, h.at, h.storedBy(where), math.MaxInt64) {
						excusable++
					}
				}
			}
			switch {
			case where.offset >= floors[queue][where.partition]:
				run.violate(unfinished, "%s, delivered %d times", where, len(handlings))
			case record.isLettered:
				run.Counts["dead letters"]++
				if verdicts[history.Reject]+verdicts[history.Release] == 0 {
					run.Counts["dead letters that no worker had failed"]++
				}
			case verdicts[history.Accept] == 0:
				run.violate(acceptedUnworked, "%s, delivered to %v", where, handlings)
			}
			if verdicts[history.Accept] > 1 {
				run.Counts["duplicates"] += verdicts[history.Accept] - 1
			}
			run.checkDelay(where, record.id, handlings)
			if len(handlings) > 1 {
				run.checkAcks(where, handlings)
			}
		})
		run.Counts["confirmed acks: "+history.Queues[queue]] = confirmed - before
	}
	run.Counts["confirmed acks"], run.Counts["confirmed acks that a loss could excuse"] = confirmed, excusable
}

// mayBeLost says whether a fault can have taken from the store a commit that was made between two
// times, so that its record was back at `seen`.
func (run *run) mayBeLost(where place, earliest, latest, seen int64) bool {
	for i := range run.notes["loss"] {
		loss := &run.notes["loss"][i]
		isMirrored := loss.Floors != nil && where.offset < loss.Floors[where.queue][where.partition]
		if latest >= loss.Since && earliest <= loss.Until && seen >= loss.At && !isMirrored {
			return true
		}
	}
	return false
}

// checkAcks holds each delivery against the last ack that had been confirmed before it. It is
// later if it was asked for later, or if its own ack was confirmed as well. The second does not hold
// on lanes, where a worker may accept a record that has already gone to another, nor for a share
// consumer whose lease has ended.
func (run *run) checkAcks(where place, handlings []handling) {
	for i, again := range handlings {
		var last handling
		for j, ack := range handlings {
			isConfirmedTwice := where.queue == history.ShareQueue && again.isSettled() && !ack.mayBeLate() && !again.mayBeLate() &&
				(ack.confirmed < again.confirmed || ack.confirmed == again.confirmed && j < i)
			if ack.isSettled() && (ack.confirmed < again.asked || isConfirmedTwice) && ack.confirmed > last.confirmed {
				last = ack
			}
		}
		if last.batch == nil {
			continue
		}
		// Of two confirmations, the one that a paused worker read later may have been sent first.
		mayBeFirst := again.isSettled() && again.at < last.confirmed
		if run.mayBeLost(where, last.at, last.storedBy(where), again.at) ||
			mayBeFirst && run.mayBeLost(where, again.at, again.storedBy(where), last.at) {
			run.Counts["confirmed acks that came back after a loss"]++
		} else if last.isTentative {
			run.Counts["tentative acks that came back"]++
		} else {
			run.violate(ackCameBack, "%s: %v, then %v", where, last, again)
		}
	}
}

// turn is a record's time at the head of its key.
type turn struct {
	where     place
	finished  int64 // when a worker was first done with it; 0 if it need not have been
	lastAsked int64
	lastHad   int64
}

// checkKeyOrder holds each record against the one before it of its key. It must not be delivered
// until a worker has finished that one, and that one must not come again afterwards.
func (run *run) checkKeyOrder() {
	turns := map[int]turn{}
	pairs := 0
	run.eachRecord(history.OrderedQueue, func(where place, record record, handlings []handling) {
		if len(handlings) == 0 {
			return
		}
		firstHad, this := int64(math.MaxInt64), turn{where: where, finished: math.MaxInt64}
		for _, h := range handlings {
			firstHad = min(firstHad, h.at)
			if h.isFinal() {
				this.finished = min(this.finished, h.at)
			}
			if h.asked >= this.lastAsked {
				this.lastAsked, this.lastHad = h.asked, h.at
			}
		}
		if record.isLettered {
			this.finished = 0
		}
		if before, ok := turns[record.id.Key()]; ok {
			pairs++
			if firstHad <= before.finished {
				run.violate(keyOrder, "%s was had at %s, before %s was finished: %v", where, seconds(firstHad), before.where, run.handlings(before.where, nil))
			} else if before.lastAsked > firstHad && !run.mayGoBack(before, firstHad) {
				run.violate(keyOrder, "%s was had at %s, and then %s again: %v", where, seconds(firstHad), before.where, run.handlings(before.where, nil))
			}
		}
		turns[record.id.Key()] = this
	})
	run.Counts["pairs in key order"] = pairs
}

// mayGoBack says whether the store can have lost the commit that ended a turn. That was made after
// a delivery of its record, and before its ack was confirmed or the next record was had.
func (run *run) mayGoBack(t turn, nextHad int64) bool {
	for _, h := range run.handlings(t.where, nil) {
		if h.at < t.lastHad && run.mayBeLost(t.where, h.at, max(h.at, h.confirmed, nextHad), t.lastHad) {
			return true
		}
	}
	return false
}
