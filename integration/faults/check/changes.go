package main

import (
	"slices"

	"holdfast/faults/history"
)

// How long a request that its client gave up may still be on its way, in microseconds.
const lateRequest = 30_000_000

// checkChanges believes neither side alone: a change took effect if its client was told so, or if
// the brokers show it at the end.
func (run *run) checkChanges() {
	lastAttempts := map[string]int64{}
	for _, attempt := range run.notes["attempt"] {
		run.Counts["forbidden changes tried"]++
		run.Counts["forbidden changes "+attempt.Value]++
		lastAttempts[attempt.Subject] = max(lastAttempts[attempt.Subject], attempt.At)
		if attempt.Value == "passed" && !run.mayBeForgotten(attempt.Subject, attempt.At) {
			run.violate(forbiddenChange, "%s: %s, at %s", attempt.Subject, attempt.What, seconds(attempt.At))
		}
	}
	type fact struct{ subject, what string }
	values := map[fact][2]string{}
	for i, kind := range []string{"before", "after"} {
		for _, note := range run.notes[kind] {
			pair := values[fact{note.Subject, note.What}]
			pair[i] = note.Value
			values[fact{note.Subject, note.What}] = pair
		}
	}
	for f, pair := range values {
		if pair[0] != pair[1] && !run.mayBeForgotten(f.subject, lastAttempts[f.subject]+lateRequest) {
			run.violate(forbiddenChange, "%s: %s went from %q to %q", f.subject, f.what, pair[0], pair[1])
		}
	}
}

// mayBeForgotten says whether the store can have lost, by then, the record of a deleted topic.
// Nothing else that the admin tries depends on what the store remembers.
func (run *run) mayBeForgotten(topic string, by int64) bool {
	for _, retired := range run.notes["retired"] {
		if retired.Subject == topic && slices.ContainsFunc(run.notes["loss"], func(loss history.Note) bool {
			return retired.At >= loss.Since && retired.Since <= loss.Until && by >= loss.At
		}) {
			return true
		}
	}
	return false
}
