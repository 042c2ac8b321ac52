package history

import (
	"bytes"
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
)

// Floors holds each partition's first unfinished offset, as mirrored to Kafka.
type Floors [len(Queues)][Partitions]int64

// Note is a rare event. The rig writes the first seven kinds.
//
//	fault    What, to Subject, from At to Until
//	outage   What ("kill" or "stop") befell the owner of Queues At, alone; they flowed by Until
//	loss     At, the store lost the commits between Since and Until, or those above Floors
//	failure  the rig saw What: a crash, or a queue that did not flow again
//	ended    the holdfast on the host Subject was gone At, by What: kill, stop, or drain timeout
//	emptied  at a moment between Since and At, it kept no acks=0 write
//	ahead    a holdfast may have started while its clock was ahead, which was from At to Until
//	attempt  the forbidden change What of Subject ended At in Value: refused, failed or passed
//	before   What of Subject was Value when the run began
//	after    and when it ended
//	drained  holdfast's Floors when the run ended
//	damaged  the record at Subject, as What read it, is not what was written, but Value
//	count    Count more of What, for the report
type Note struct {
	Kind    string  `json:"kind"`
	What    string  `json:"what,omitempty"`
	Subject string  `json:"subject,omitempty"`
	Value   string  `json:"value,omitempty"`
	At      int64   `json:"at"`
	Since   int64   `json:"since,omitempty"`
	Until   int64   `json:"until,omitempty"`
	Count   int     `json:"count,omitempty"`
	Queues  []int   `json:"queues,omitempty"`
	Floors  *Floors `json:"floors,omitempty"`
}

func WriteNote(folder, name string, note Note) error {
	file, err := os.OpenFile(filepath.Join(folder, name+".notes"), os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o644)
	if err != nil {
		return err
	}
	defer file.Close()
	return json.NewEncoder(file).Encode(note)
}

// ReadNotes gives all of a history's notes, by kind.
func ReadNotes(folder string) (map[string][]Note, error) {
	notes := map[string][]Note{}
	paths, _ := filepath.Glob(filepath.Join(folder, "*.notes"))
	for _, path := range paths {
		data, err := os.ReadFile(path)
		if err != nil {
			return nil, err
		}
		for line := range bytes.Lines(data) {
			var note Note
			if err := json.Unmarshal(line, &note); err != nil {
				return nil, fmt.Errorf("%s: %w", path, err)
			}
			notes[note.Kind] = append(notes[note.Kind], note)
		}
	}
	return notes, nil
}
