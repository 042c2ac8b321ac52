package main

import (
	"encoding/binary"
	"fmt"
	"math/rand/v2"
	"strconv"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
)

const (
	serialBytes = 8 // a value starts with its number, and then the time at which it is due
	stampBytes  = 8
	keyCount    = 10000
)

// text is JSON that compresses about as well as events do: to a sixth with zstd.
var text = sync.OnceValue(func() (events []byte) {
	chance := rand.New(rand.NewPCG(1, 2))
	states := []string{"created", "authorized", "captured", "refunded"}
	for len(events) < 8<<20 {
		events = fmt.Appendf(events,
			`{"order":"%08x","customer":%d,"status":"%s","currency":"EUR","amount":%d,"items":[{"sku":"A-%d","quantity":%d}]}`,
			chance.Uint32(), chance.IntN(100000), states[chance.IntN(len(states))], chance.IntN(50000),
			chance.IntN(500), 1+chance.IntN(3))
	}
	return events
})

func (r *run) value(serial int) []byte {
	value := make([]byte, r.Size)
	copy(value, text()[serial*r.Size%(len(text())-r.Size):])
	binary.BigEndian.PutUint64(value, uint64(serial))
	return value
}

func stamp(value []byte, due time.Time) []byte {
	binary.BigEndian.PutUint64(value[serialBytes:], uint64(due.UnixNano()))
	return value
}

func sinceStamp(value []byte) time.Duration {
	return time.Since(time.Unix(0, int64(binary.BigEndian.Uint64(value[serialBytes:]))))
}

func withHeader(record *kgo.Record, name, value string) *kgo.Record {
	record.Headers = append(record.Headers, kgo.RecordHeader{Key: name, Value: []byte(value)})
	return record
}

func withDelay(record *kgo.Record, due time.Time) *kgo.Record {
	return withHeader(record, "holdfast-deliver-at", strconv.FormatInt(due.UnixMilli(), 10))
}

// records gives each of the task's records to `send`, with its extras spread evenly between them.
func (r *run) records(send func(*kgo.Record)) {
	chance := rand.New(rand.NewPCG(3, 4))
	skewed := rand.NewZipf(chance, 1.1, 100, keyCount-1)
	began := time.Now()
	record := func(serial int) *kgo.Record {
		record := &kgo.Record{Value: r.value(serial)}
		switch r.Shape {
		case "delays":
			due := time.UnixMilli(began.UnixMilli() + r.LeadMs + chance.Int64N(r.SpreadMs+1))
			stamp(withDelay(record, due).Value, due)
		case "priorities":
			withHeader(record, "holdfast-priority", strconv.Itoa(chance.IntN(10)))
		case "keys":
			record.Key = strconv.AppendInt(nil, chance.Int64N(keyCount), 10)
		case "skewed keys":
			record.Key = strconv.AppendUint(nil, skewed.Uint64(), 10)
		case "kinds":
			withHeader(record, "kind", "invoice.paid")
		case "ids":
			withHeader(record, "holdfast-id", fmt.Sprintf("job-%032d", serial))
		}
		return record
	}
	extra := func(serial int) *kgo.Record {
		unwanted := &kgo.Record{Value: r.value(r.Records)} // no worker accepts this number
		switch r.Shape {
		case "ids":
			return record(serial)
		case "kinds":
			return withHeader(unwanted, "kind", "parcel.sent")
		default:
			return withDelay(unwanted, began.Add(24*time.Hour))
		}
	}
	extras := 0
	for serial := range r.Records {
		for ; extras*r.Records < (serial+1)*r.Extras; extras++ {
			send(extra(serial))
		}
		send(record(serial))
	}
}
