// The producers and workers of the queue benchmarks. queue_runs.py runs it.
//
// Its one argument is a task, in JSON. It prints "ready" when the measured work begins, and the
// outcome when the last ack is confirmed. It then keeps its connections until its input closes, so
// that the servers can be weighed under load. A refused ack or a missing record ends it with an error.
package main

import (
	"context"
	"encoding/binary"
	"encoding/json"
	"fmt"
	"io"
	"log"
	"math/rand/v2"
	"os"
	"runtime/debug"
	"strconv"
	"sync"
	"sync/atomic"
	"time"
)

const patience = 2 * time.Minute

type task struct {
	// "fill" only produces. "drain" works off what is there. "burst" lets the workers join and then
	// produces all at once, and "trickle" does so one record at a time.
	Action    string
	Protocol  string // "share", "group", "transactions" or "amqp"
	Address   string
	Topic     string
	Subscribe string   // the name under which workers know the topic
	Output    string   // the topic that transactions write to
	Groups    []string // each gets every record
	Workers   int      // of each group
	Records   int
	Size      int
	Batch     int   // the most that a share or AMQP worker asks for at a time
	JobMs     int   `json:"job_ms"`
	LimitMs   int64 `json:"limit_ms"` // if set, the workers stop then, and the outcome says how far they got

	Codec    string // "zstd" or "lz4", or empty for none
	Shape    string // the keys or headers that records have: see records.go
	Extras   int    // further records, which no worker may get: not due, not matching, or duplicates
	LeadMs   int64  `json:"lead_ms"`   // the first delayed record is due this long after the fill begins
	SpreadMs int64  `json:"spread_ms"` // and the others at random within this

	ReleaseEvery int  `json:"release_every"` // one record of this many fails at its first delivery
	Rejects      bool // every record is rejected
}

type outcome struct {
	Done         int64     `json:"done"`
	Rate         float64   `json:"rate"`        // from the first delivery to the last confirmed ack
	SteadyRate   float64   `json:"steady_rate"` // from a tenth of the jobs done to nine tenths
	Repeats      int64     `json:"repeats"`
	FetchedBytes int64     `json:"fetched_bytes"` // of all responses to the workers' fetches
	LatenciesMs  []float64 `json:"latencies_ms"`
}

// bits is a set of numbers that all workers share.
type bits []atomic.Uint32

// add returns whether the number is new.
func (b bits) add(number int) bool {
	bit := uint32(1) << (number % 32)
	return b[number/32].Or(bit)&bit == 0
}

// A worker returns once the run is over and all of its acks are confirmed.
type worker func(r *run, group int)

type run struct {
	task
	over           context.Context // every record has been worked on
	finish         context.CancelFunc
	joined         sync.WaitGroup
	seen, released bits                   // of each record of each group
	nextOfKey      [keyCount]atomic.Int64 // one more than the number of its latest record
	done           atomic.Int64
	repeats        atomic.Int64
	fetchedBytes   atomic.Int64
	first          sync.Once
	// When the first record came, and when a tenth and nine tenths were done.
	began, early, late time.Time
	latencies          chan time.Duration // of records that have a stamp
}

func must(err error) {
	if err != nil {
		log.Fatal(err)
	}
}

func get[T any](value T, err error) T {
	must(err)
	return value
}

func (r *run) total() int64 { return int64(r.Records * len(r.Groups)) }

// work does one job. It returns 1 if that ends a record that had not ended, and whether it failed.
func (r *run) work(group int, key, value []byte) (fresh int64, failed bool) {
	r.first.Do(func() { r.began = time.Now() })
	if len(value) != r.Size || binary.BigEndian.Uint64(value) >= uint64(r.Records) {
		log.Fatalf("a worker got a record that is not for it, or was never sent: %x", value)
	}
	serial := int(binary.BigEndian.Uint64(value))
	if r.latencies != nil {
		latency := sinceStamp(value)
		if r.Shape == "delays" && latency < -time.Millisecond {
			log.Fatalf("record %d came %v before it was due", serial, -latency)
		}
		r.latencies <- latency
	}
	if key != nil && r.nextOfKey[get(strconv.Atoi(string(key)))].Swap(int64(serial)+1) > int64(serial) {
		log.Fatalf("record %d came after a later one of its key", serial)
	}
	if r.JobMs > 0 {
		time.Sleep(time.Duration(r.JobMs) * time.Millisecond)
	}
	index := group*r.Records + serial
	if r.ReleaseEvery > 0 && serial%r.ReleaseEvery == 0 && r.released.add(index) {
		return 0, true
	}
	if !r.seen.add(index) {
		r.repeats.Add(1)
		return 0, r.Rejects
	}
	return 1, r.Rejects
}

func (r *run) count(fresh int64) {
	done := r.done.Add(fresh)
	passes := func(mark int64) bool { return done-fresh < mark && mark <= done }
	if passes(r.total() / 10) {
		r.early = time.Now()
	}
	if passes(r.total() - r.total()/10) {
		r.late = time.Now()
	}
	if passes(r.total()) {
		r.finish()
	}
}

// trickle sends each record a few milliseconds after the last one has arrived. The gaps vary, so
// that they cannot keep step with a server's timer.
func (r *run) trickle() (latenciesMs []float64) {
	send := kafkaSender(r)
	for serial := range r.Records {
		time.Sleep(5*time.Millisecond + rand.N(5*time.Millisecond))
		send(serial)
		latenciesMs = append(latenciesMs, (<-r.latencies).Seconds()*1000)
	}
	return latenciesMs[r.Records/10:] // the first ones also open connections
}

func (r *run) measure(work worker) (result outcome) {
	var workers sync.WaitGroup
	r.joined.Add(len(r.Groups) * r.Workers)
	if r.Action == "drain" {
		fmt.Println("ready")
	}
	for group := range r.Groups {
		for range r.Workers {
			workers.Go(func() { work(r, group) })
		}
	}
	if r.Action != "drain" {
		text()
		r.joined.Wait()
		fmt.Println("ready")
	}
	switch r.Action {
	case "burst":
		kafkaFill(r)
	case "trickle":
		result.LatenciesMs = r.trickle()
	}
	workers.Wait()
	if r.Protocol == "amqp" {
		amqpCheckEmpty(r)
	}
	result.Done = r.done.Load()
	result.Rate = float64(result.Done) / time.Since(r.began).Seconds()
	result.SteadyRate = float64(r.total()-r.total()/10*2) / max(r.late.Sub(r.early), 1).Seconds()
	result.Repeats = r.repeats.Load()
	result.FetchedBytes = r.fetchedBytes.Load()
	for len(r.latencies) > 0 {
		result.LatenciesMs = append(result.LatenciesMs, (<-r.latencies).Seconds()*1000)
	}
	return result
}

func main() {
	r := &run{}
	if len(os.Args) != 2 {
		log.Fatal("the one argument is a task, in JSON")
	}
	must(json.Unmarshal([]byte(os.Args[1]), &r.task))
	if r.Size < serialBytes+stampBytes || r.Records < 10 {
		log.Fatal("a task needs at least 10 records of 16 bytes")
	}
	debug.SetGCPercent(400) // the clients share the servers' cores, and must not hide them
	r.over, r.finish = context.WithCancel(context.Background())
	r.seen, r.released = make(bits, r.total()/32+1), make(bits, r.total()/32+1)
	if r.Action == "trickle" || r.Shape == "delays" {
		r.latencies = make(chan time.Duration, 2*r.total()) // with room for repeats, so that they are reported
	}
	if r.LimitMs > 0 {
		time.AfterFunc(time.Duration(r.LimitMs)*time.Millisecond, r.finish)
	}
	watchdog := time.AfterFunc(patience, func() {
		log.Fatalf("only %d of %d records were done in %v", r.done.Load(), r.total(), patience)
	})

	switch {
	case r.Action == "fill" && r.Protocol == "amqp":
		amqpFill(r)
	case r.Action == "fill":
		kafkaFill(r)
	default:
		workers := map[string]worker{
			"share": shareWorker, "group": groupWorker, "transactions": transactionWorker, "amqp": amqpWorker,
		}
		must(json.NewEncoder(os.Stdout).Encode(r.measure(workers[r.Protocol])))
		watchdog.Stop()
		get(io.Copy(io.Discard, os.Stdin))
	}
}
