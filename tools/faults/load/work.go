package main

import (
	"context"
	"encoding/binary"
	"errors"
	"log"
	"net"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"holdfast/tools/faults/history"
)

const (
	jobTime  = 40 * time.Millisecond // of a whole batch
	pollTime = 250 * time.Millisecond
	ackTime  = 10 * time.Second
)

// work runs a worker on each queue. Odd and even processes differ in their protocols, and in
// their way to the ordered queue.
func (l load) work() {
	process := l.process()
	isOdd := process[len(process)-1]%2 == 1
	go l.worker(0).workLane(isOdd)
	go l.worker(history.ShareQueue).workShare()
	go l.worker(history.AutoCommitQueue).workAutoCommit(isOdd)
	go l.worker(history.TransactionalQueue).workTransactions(isOdd)
	if isOdd {
		go l.worker(history.OrderedQueue).workShare()
	} else {
		go l.worker(history.OrderedQueue).workLane(true)
	}
	<-l.stopping.Done()
}

type worker struct {
	load
	queue   int
	journal history.Journal
	batches int
	fetches fetchTimes
}

func (l load) worker(queue int) *worker {
	return &worker{load: l, queue: queue, journal: l.journal(history.Queues[queue])}
}

// verdict fails a few records once, and fewer always.
func verdict(id history.ID, deliveries int) history.Verdict {
	switch chance := uint64(id) * 0x9e3779b97f4a7c15 >> 32 % 10000; {
	case chance < 2:
		return history.Reject
	case chance < 3, chance < 30 && deliveries == 1:
		return history.Release
	}
	return history.Accept
}

func (w *worker) client(options ...kgo.Opt) *kgo.Client {
	return get(kgo.NewClient(w.options(options...)...))
}

func (w *worker) options(options ...kgo.Opt) []kgo.Opt {
	dial := func(ctx context.Context, network, address string) (net.Conn, error) {
		connection, err := w.dial(ctx, network, address)
		if err != nil {
			return nil, err
		}
		return &timedConnection{Conn: connection, fetches: &w.fetches}, nil
	}
	return w.holdfastOptions(append(options, kgo.Dialer(dial), kgo.FetchMaxWait(500*time.Millisecond))...)
}

// poll also gives the event for these records, but for its entries.
func (w *worker) poll(client *kgo.Client) ([]*kgo.Record, history.Event) {
	time.Sleep(jobTime)
	ctx, cancel := context.WithTimeout(context.Background(), pollTime)
	defer cancel()
	fetches := client.PollFetches(ctx)
	fetches.EachError(func(_ string, _ int32, err error) {
		if !errors.Is(err, context.DeadlineExceeded) {
			log.Println(history.Queues[w.queue], "poll:", err)
		}
	})
	return fetches.Records(), history.Event{Kind: history.Worked, Queue: w.queue, At: history.Now(), Asked: w.fetches.earliest()}
}

type batch struct {
	number int
	at     int64
}

func (w *worker) finish(event history.Event) batch {
	must(w.journal.Write(event))
	w.batches++
	return batch{w.batches - 1, event.At}
}

var allPartitions = [history.Partitions]bool{true, true, true}

func (w *worker) confirm(b batch, partitions [history.Partitions]bool) {
	event := history.Event{Kind: history.Confirmed, Queue: w.queue, At: history.Now(), Batch: b.number}
	for partition, isConfirmed := range partitions {
		if isConfirmed {
			event.Entries = append(event.Entries, history.Entry{Partition: int32(partition)})
		}
	}
	if len(event.Entries) > 0 {
		must(w.journal.Write(event))
		w.advance(w.queue, b.at)
	}
}

// fetchTimes bounds from below when the records of a poll were asked for. When they are polled says
// too little: a paused worker finds records in its socket that others have since done.
type fetchTimes struct {
	lock sync.Mutex
	// For each of the last polls, the earliest fetch that was answered during it, or 0. The client
	// hands an answer to the next poll, and the others allow for the time that it takes to parse.
	recent [6]int64
}

func (f *fetchTimes) answered(asked int64) {
	f.lock.Lock()
	defer f.lock.Unlock()
	if f.recent[0] == 0 || asked < f.recent[0] {
		f.recent[0] = asked
	}
}

func (f *fetchTimes) earliest() int64 {
	f.lock.Lock()
	defer f.lock.Unlock()
	times := slices.DeleteFunc(slices.Clone(f.recent[:]), func(asked int64) bool { return asked == 0 })
	copy(f.recent[1:], f.recent[:])
	f.recent[0] = 0
	if len(times) == 0 {
		return 0
	}
	return slices.Min(times)
}

// timedConnection relies on franz-go, which writes a request in one piece and has one fetch at a
// time on a connection.
type timedConnection struct {
	net.Conn
	fetches *fetchTimes
	asked   atomic.Int64
}

func (c *timedConnection) Write(request []byte) (int, error) {
	if key := kmsg.Key(binary.BigEndian.Uint16(request[4:])); key == kmsg.Fetch || key == kmsg.ShareFetch {
		c.asked.Store(history.Now())
	}
	return c.Conn.Write(request)
}

func (c *timedConnection) Read(into []byte) (int, error) {
	count, err := c.Conn.Read(into)
	if asked := c.asked.Load(); asked != 0 && count > 0 {
		c.fetches.answered(asked)
	}
	return count, err
}
