package main

import (
	"holdfast/tools/faults/history"
)

// holdfast may work for a moment with a time that it read before its clock was set right.
const staleClock = 1_000_000

type delay struct{ sent, due int64 }

func (run *run) readDelays(event history.Event) {
	for _, entry := range event.Entries {
		run.delays[entry.ID] = delay{event.Asked, event.At}
	}
}

// checkDelay holds a record's deliveries against its holdfast-deliver-at.
func (run *run) checkDelay(where place, id history.ID, handlings []handling) {
	d, isDelayed := run.delays[id]
	if !isDelayed {
		return
	}
	run.Counts["delayed records"]++
	for _, h := range handlings {
		switch {
		case h.at >= d.due:
		case run.mayLookDue(d, h.at):
			run.Counts["delayed records that came early by a wrong clock"]++
		default:
			run.violate(early, "%s was due at %s: %v", where, seconds(d.due), h)
		}
	}
}

// mayLookDue says whether a holdfast that began with its clock ahead can have taken a record for
// due by `had`. One that was running when its clock jumped must go by the earlier time.
func (run *run) mayLookDue(d delay, had int64) bool {
	for _, ahead := range run.notes["ahead"] {
		if d.sent <= ahead.Until+staleClock && had >= ahead.At {
			return true
		}
	}
	return false
}
