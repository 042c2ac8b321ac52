package main

// checkChanges believes neither side alone: a change took effect if its client was told so, or if
// the brokers show it at the end.
func (run *run) checkChanges() {
	for _, attempt := range run.notes["attempt"] {
		run.Counts["forbidden changes tried"]++
		run.Counts["forbidden changes "+attempt.Value]++
		if attempt.Value == "passed" {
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
		if pair[0] != pair[1] {
			run.violate(forbiddenChange, "%s: %s went from %q to %q", f.subject, f.what, pair[0], pair[1])
		}
	}
}
