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
	"sync"
	"sync/atomic"
	"time"
)

const (
	patience    = 2 * time.Minute
	serialBytes = 8 // a value starts with its number, and then the time at which it was sent
	stampBytes  = 8
)

type task struct {
	// "fill" only produces. "drain" works off what is there. "burst" lets the workers join and then
	// produces all at once, and "trickle" does so one record at a time.
	Action    string
	Protocol  string // "share", "group" or "amqp"
	Address   string
	Topic     string
	Subscribe string   // the name under which workers know the topic
	Groups    []string // each gets every record
	Workers   int      // of each group
	Records   int
	Size      int
	Batch     int  // the most that a share or AMQP worker asks for at a time
	JobMs     int  `json:"job_ms"`
	Parked    bool // a fill puts a record that is due in a day after each of the others
	Native    bool // the broker runs the share groups
}

type outcome struct {
	Rate        float64   `json:"rate"`        // from the first delivery to the last confirmed ack
	SteadyRate  float64   `json:"steady_rate"` // from a tenth of the jobs done to nine tenths
	Repeats     int64     `json:"repeats"`
	LatenciesMs []float64 `json:"latencies_ms"`
}

// A worker returns once the run is over and all of its acks are confirmed.
type worker func(r *run, group int)

type run struct {
	task
	over    context.Context // every record has been worked on
	finish  context.CancelFunc
	joined  sync.WaitGroup
	origin  time.Time
	seen    []atomic.Uint32 // a bit for each record of each group
	done    atomic.Int64
	repeats atomic.Int64
	first   sync.Once
	// When the first record came, and when a tenth and nine tenths were done.
	began, early, late time.Time
	latencies          chan time.Duration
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

func (r *run) value(serial int) []byte {
	value := make([]byte, r.Size+8)
	for i := 0; i < r.Size; i += 8 {
		binary.BigEndian.PutUint64(value[i:], rand.Uint64())
	}
	binary.BigEndian.PutUint64(value, uint64(serial))
	binary.BigEndian.PutUint64(value[serialBytes:], uint64(time.Since(r.origin)))
	return value[:r.Size]
}

// work does one job, and returns 1 if the group has not had that record before.
func (r *run) work(group int, value []byte) int64 {
	r.first.Do(func() { r.began = time.Now() })
	if len(value) != r.Size || binary.BigEndian.Uint64(value) >= uint64(r.Records) {
		log.Fatalf("a worker got a record that is not due, or was never sent: %x", value)
	}
	if r.Action == "trickle" {
		r.latencies <- time.Since(r.origin) - time.Duration(binary.BigEndian.Uint64(value[serialBytes:]))
	}
	if r.JobMs > 0 {
		time.Sleep(time.Duration(r.JobMs) * time.Millisecond)
	}
	index := group*r.Records + int(binary.BigEndian.Uint64(value))
	if bit := uint32(1) << (index % 32); r.seen[index/32].Or(bit)&bit != 0 {
		r.repeats.Add(1)
		return 0
	}
	return 1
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
	result.Rate = float64(r.total()) / time.Since(r.began).Seconds()
	result.SteadyRate = float64(r.total()-r.total()/10*2) / max(r.late.Sub(r.early), 1).Seconds()
	result.Repeats = r.repeats.Load()
	return result
}

func main() {
	r := &run{origin: time.Now(), latencies: make(chan time.Duration, 1)}
	if len(os.Args) != 2 {
		log.Fatal("the one argument is a task, in JSON")
	}
	must(json.Unmarshal([]byte(os.Args[1]), &r.task))
	if r.Size < serialBytes+stampBytes || r.Records < 10 {
		log.Fatal("a task needs at least 10 records of 16 bytes")
	}
	debug.SetGCPercent(400) // the clients share the servers' cores, and must not hide them
	r.over, r.finish = context.WithCancel(context.Background())
	r.seen = make([]atomic.Uint32, r.total()/32+1)
	watchdog := time.AfterFunc(patience, func() {
		log.Fatalf("only %d of %d records were done in %v", r.done.Load(), r.total(), patience)
	})

	switch {
	case r.Action == "fill" && r.Protocol == "amqp":
		amqpFill(r)
	case r.Action == "fill":
		kafkaFill(r)
	default:
		if r.Native {
			startShareGroupsAtEarliest(r)
		}
		workers := map[string]worker{"share": shareWorker, "group": groupWorker, "amqp": amqpWorker}
		must(json.NewEncoder(os.Stdout).Encode(r.measure(workers[r.Protocol])))
		watchdog.Stop()
		get(io.Copy(io.Discard, os.Stdin))
	}
}
