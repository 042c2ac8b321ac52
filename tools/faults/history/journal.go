// Package history is what a run of the fault campaign leaves for the checker.
//
// A history is a folder. Each client has a journal of its own there, NAME.journal, with a few bytes
// for each record. Rare events are lines of JSON in *.notes. Both are written straight to the
// kernel, so a client that is killed loses nothing that it has acted on. Times are microseconds of
// CLOCK_MONOTONIC, which all processes share and no fault steps.
package history

import (
	"encoding/binary"
	"errors"
	"os"
	"path/filepath"
	"syscall"
	"unsafe"
)

// Queues names the topics of a run, each of which one group works.
var Queues = [...]string{"lanes", "shares", "ordered", "auto-commit", "transactional"}

const (
	ShareQueue         = 1
	OrderedQueue       = 2 // has `order: key`
	AutoCommitQueue    = 3
	TransactionalQueue = 4
	Partitions         = 3
	keyCount           = 30000
	idsInARow          = 30 // of one queue
)

// ID names a record: a producer's life in the high half, and its count in the low.
type ID uint64

// Key gives three records in a row the same key, so that any slip in their order shows.
func (id ID) Key() int { return int((id>>32*7919 + id&0xffffffff/3) % keyCount) }

func (id ID) Queue() int { return int(uint32(id)) / idsInARow % len(Queues) }

type Kind byte

const (
	Sent      Kind = iota // with acks=0, as far as its client knows
	Acked                 // with acks=1 or all, or in a transaction that committed
	Aborted               // written in a transaction that its producer then aborts
	Worked                // a batch that a worker is done with, before it sends its verdicts
	Confirmed             // the verdicts of a batch, on the partitions of these entries
	Logged                // committed in the log when the run ended
	Lettered              // in the dead-letter topic when the run ended
	Carried               // an acks=0 request for any queues, about to be written on the journal's connection
	Reached               // holdfast has read the journal's first Carried events
	Delayed               // about to be produced, with a holdfast-deliver-at that is not before At
	Output                // inputs with a committed output when the run ended, from the batch that was Worked At
)

type Verdict byte

const (
	Accept Verdict = iota
	Release
	Reject
)

type Entry struct {
	Partition int32
	Offset    int64
	ID        ID
	Verdict   Verdict
}

type Event struct {
	Kind  Kind
	Queue int
	At    int64
	// Worked: the batch's fetch was not sent before this, so holdfast served it later.
	// Delayed: nor were the records.
	Asked int64
	// Worked: a plain commit accepts its last entry only tentatively, as for a client whose
	// auto-commit may cover a running job.
	EndsTentatively bool
	// Confirmed: which of the journal's Worked events, from 0. Reached: how many Carried events.
	Batch   int
	Entries []Entry
}

func Now() int64 {
	const clockMonotonic = 1
	var now syscall.Timespec
	syscall.RawSyscall(syscall.SYS_CLOCK_GETTIME, clockMonotonic, uintptr(unsafe.Pointer(&now)), 0)
	return now.Nano() / 1000
}

type Journal struct{ file *os.File }

func CreateJournal(folder, name string) (Journal, error) {
	file, err := os.OpenFile(filepath.Join(folder, name+".journal"), os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o644)
	return Journal{file}, err
}

func (j Journal) Close() error { return j.file.Close() }

// Write appends the event's length and then its numbers. Offsets and ids go as differences.
func (j Journal) Write(event Event) error {
	out := make([]byte, 4, 64+6*len(event.Entries))
	tentative := int64(0)
	if event.EndsTentatively {
		tentative = 1
	}
	for _, number := range []int64{int64(event.Kind), int64(event.Queue), event.At, event.Asked, tentative, int64(event.Batch)} {
		out = binary.AppendVarint(out, number)
	}
	var last Entry
	for _, entry := range event.Entries {
		out = binary.AppendVarint(out, int64(entry.Partition)<<2|int64(entry.Verdict))
		out = binary.AppendVarint(out, entry.Offset-last.Offset)
		out = binary.AppendVarint(out, int64(entry.ID-last.ID))
		last = entry
	}
	binary.BigEndian.PutUint32(out, uint32(len(out)-4))
	_, err := j.file.Write(out)
	return err
}

type numbers struct {
	rest    []byte
	damaged bool
}

func (n *numbers) next() int64 {
	number, size := binary.Varint(n.rest)
	if size <= 0 {
		n.rest, n.damaged = nil, true
		return 0
	}
	n.rest = n.rest[size:]
	return number
}

// ReadJournal shows each event to `visit`, which must not keep its entries. A last event that a
// kill cut short was never acted on, and is left out.
func ReadJournal(path string, visit func(Event)) error {
	data, err := os.ReadFile(path)
	if err != nil {
		return err
	}
	var entries []Entry
	for len(data) >= 4 {
		end := 4 + int(binary.BigEndian.Uint32(data))
		if end > len(data) {
			break
		}
		in := numbers{rest: data[4:end]}
		event := Event{Kind(in.next()), int(in.next()), in.next(), in.next(), in.next() == 1, int(in.next()), entries[:0]}
		for last := (Entry{}); len(in.rest) > 0; {
			tag := in.next()
			last = Entry{int32(tag >> 2), last.Offset + in.next(), last.ID + ID(in.next()), Verdict(tag & 3)}
			event.Entries = append(event.Entries, last)
		}
		if in.damaged || event.Kind > Output || event.Queue < 0 || event.Queue >= len(Queues) {
			return errors.New(path + " is damaged")
		}
		visit(event)
		entries, data = event.Entries, data[end:]
	}
	return nil
}
