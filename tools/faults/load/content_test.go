package main

import (
	"testing"

	"github.com/twmb/franz-go/pkg/kgo"

	"holdfast/tools/faults/history"
)

func TestAnyChangeToARecordIsNoted(t *testing.T) {
	const id = 5<<32 | 7
	changes := map[string]func(*kgo.Record){
		"none":      func(*kgo.Record) {},
		"last byte": func(r *kgo.Record) { r.Value[len(r.Value)-1]++ },
		"id":        func(r *kgo.Record) { r.Value[idSize-1]++ },
		"cut short": func(r *kgo.Record) { r.Value = r.Value[:len(r.Value)-1] },
		"no value":  func(r *kgo.Record) { r.Value = nil },
		"key":       func(r *kgo.Record) { r.Key[1]++ },
		"no key":    func(r *kgo.Record) { r.Key = nil },
	}
	for name, change := range changes {
		l := load{folder: t.TempDir(), name: "worker"}
		var record kgo.Record
		record.Key, record.Value = keyAndValue(id)
		change(&record)
		l.identify(&record)
		if notes := get(history.ReadNotes(l.folder)); (len(notes["damaged"]) == 0) != (name == "none") {
			t.Errorf("%s: %v", name, notes)
		}
	}
}
