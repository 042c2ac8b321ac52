package main

import (
	"context"
	"log"
	"math/rand/v2"
	"strconv"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"holdfast/tools/faults/history"
)

const (
	tick              = 200 * time.Millisecond
	transactionTick   = 500 * time.Millisecond
	longestPeriod     = time.Second // whose records are made at once
	longestBuffered   = 8 * time.Second
	longestDelay      = 5 * time.Second
	delaysOneIn       = 50
	producerKinds     = 4
	abortEvery        = 3
	produceTimeout    = 2 * time.Second
	transactionLength = 8 * time.Second
)

type producer struct {
	load
	journal  history.Journal
	next     history.ID
	lastSent int64

	lock    sync.Mutex
	written [len(history.Queues)][]history.Entry
}

func (l load) producer(kind int, name string) *producer {
	return &producer{load: l, journal: l.journal(name), next: history.ID(l.life*producerKinds+kind) << 32}
}

func acks(level kgo.Acks) []kgo.Opt {
	options := []kgo.Opt{kgo.RequiredAcks(level), kgo.ProduceRequestTimeout(produceTimeout), kgo.MaxBufferedRecords(1 << 20),
		kgo.WithCompressor(newChangingCompressor())}
	if level != kgo.AllISRAcks() {
		options = append(options, kgo.DisableIdempotentWrite())
	}
	return options
}

func (l load) produce() {
	l.rate /= producerKinds
	var all sync.WaitGroup
	witnessed := append(acks(kgo.NoAck()), kgo.Dialer(l.dialWitnessed))
	all.Go(func() { l.producer(0, "acks-0").stream(l.throughHoldfast(witnessed...), history.Sent) })
	all.Go(func() { l.producer(1, "acks-1").stream(l.throughHoldfast(acks(kgo.LeaderAck())...), history.Acked) })
	all.Go(func() { l.producer(2, "acks-all").stream(l.throughHoldfast(acks(kgo.AllISRAcks())...), history.Acked) })
	all.Go(l.producer(3, "transactions").transact)
	all.Wait()
}

// produceDirect is the acks=1 producer of `produce`, without holdfast.
func (l load) produceDirect() {
	l.rate /= producerKinds
	l.producer(0, "acks-1").stream(l.direct(acks(kgo.LeaderAck())...), history.Acked)
}

// send hands the client the records that have fallen due since the last call.
func (p *producer) send(client *kgo.Client) {
	now, topics := history.Now(), p.topics()
	period := min(time.Duration(now-p.lastSent)*time.Microsecond, longestPeriod)
	p.lastSent = now
	records := make([]kgo.Record, max(1, int(period.Seconds()*float64(p.rate))))
	delay := rand.N(longestDelay)
	deliverAt := strconv.AppendInt(nil, time.Now().Add(delay).UnixMilli()+1, 10)
	delayed := history.Event{Kind: history.Delayed, Asked: now, At: now + delay.Microseconds()}
	for i := range records {
		id, record := p.next, &records[i]
		record.Topic, record.Partition = topics[id.Queue()], int32(id.Key()%history.Partitions)
		record.Key, record.Value = keyAndValue(id)
		if draw(id, "delay", delaysOneIn) == 0 {
			record.Headers = []kgo.RecordHeader{{Key: "holdfast-deliver-at", Value: deliverAt}}
			delayed.Entries = append(delayed.Entries, history.Entry{ID: id})
		}
		p.next++
	}
	must(p.journal.Write(delayed))
	promise := p.onWritten
	for i := range records {
		client.Produce(context.Background(), &records[i], promise)
	}
}

func (p *producer) onWritten(record *kgo.Record, err error) {
	if err == nil {
		id := idOf(record.Value)
		p.lock.Lock()
		p.written[id.Queue()] = append(p.written[id.Queue()], history.Entry{Partition: record.Partition, ID: id})
		p.lock.Unlock()
	}
}

// take gives what has been written since the last call.
func (p *producer) take() (written [len(history.Queues)][]history.Entry) {
	p.lock.Lock()
	defer p.lock.Unlock()
	written, p.written = p.written, written
	return written
}

func (p *producer) record(kind history.Kind) {
	for queue, entries := range p.take() {
		if len(entries) > 0 {
			must(p.journal.Write(history.Event{Kind: kind, Queue: queue, At: history.Now(), Entries: entries}))
			producerKind := int(p.next>>32) % producerKinds
			if kind == history.Acked {
				p.advance(len(history.Queues)+producerKind, history.Now())
			}
			if kind != history.Aborted {
				p.addWritten(producerKind, len(entries))
			}
		}
	}
}

func (p *producer) stream(client *kgo.Client, kind history.Kind) {
	for p.pause(tick) {
		if float64(client.BufferedProduceRecords()) < longestBuffered.Seconds()*float64(p.rate) {
			p.send(client)
		}
		p.record(kind)
	}
	ctx, cancel := context.WithTimeout(context.Background(), p.patience)
	defer cancel()
	must(client.Flush(ctx))
	p.record(kind)
}

// transact starts afresh after any error, which aborts what the last client left open.
func (p *producer) transact() {
	for p.pause(tick) {
		client := p.throughHoldfast(append(acks(kgo.AllISRAcks()), kgo.TransactionalID(p.prefix), kgo.TransactionTimeout(transactionLength))...)
		// Its own, so that the late answers to one client are not taken for the next one's.
		life := &producer{load: p.load, journal: p.journal, next: p.next}
		for count := 0; p.pause(transactionTick); count++ {
			if err := life.transaction(client, count%abortEvery != 0); err != nil {
				log.Println("transaction:", err)
				break
			}
		}
		client.Close()
		p.next = life.next
	}
}

func (p *producer) transaction(client *kgo.Client, commits bool) error {
	ctx, cancel := context.WithTimeout(context.Background(), transactionLength)
	defer cancel()
	if err := client.BeginTransaction(); err != nil {
		return err
	}
	p.send(client)
	if err := client.Flush(ctx); err != nil {
		return err
	}
	if !commits {
		p.record(history.Aborted)
		return client.EndTransaction(ctx, kgo.TryAbort)
	}
	if err := client.EndTransaction(ctx, kgo.TryCommit); err != nil {
		return err
	}
	p.record(history.Acked)
	return nil
}
